// The CUDA back end's own kernels, run on the host, give the reference's bits.
#include <gtest/gtest.h>

#include "backend/conformance/suite.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/split_backend.h"
#include "emulator/emulated_device.h"
#include "support/encoder_hashes.h"
#include "support/errors.h"
#include "support/recorded_hashes.h"
#include "support/tower_hash.h"

namespace lockstep::cuda {

void add_kernel_without_barrier(KernelList& list);
void add_kernel_with_reordered_sum(KernelList& list);

namespace {

std::shared_ptr<Backend> backend_on(std::shared_ptr<Device> device) {
  const auto pool = std::make_shared<ThreadPool>(1);
  return make_split_backend(make_cuda_backend(std::move(device), pool),
                            make_cpu_backend(best_isa(), pool));
}

class EmulatedConformance : public testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(WithMultiprocessors, EmulatedConformance, testing::Values(1, 132));

TEST_P(EmulatedConformance, Holds) {
  for (const conformance::Check& check : conformance::all_checks())
    EXPECT_EQ(conformance::difference(
                  check, *backend_on(std::make_shared<EmulatedDevice>(GetParam(), GetParam()))),
              "");
}

TEST(EmulatedDevice, GivesTheRecordedHashes) {
  for (const Recording& recording : recordings()) {
    TinyRunner runner(TinyCheckpoint(recording.shape), recording.options,
                      {.chunk = recording.tokens > 100 ? 133u : 11u,
                       .backend = backend_on(std::make_shared<EmulatedDevice>())});
    EXPECT_EQ(hash_of(runner.logits(random_tokens(recording.tokens, 1))), recording.hash)
        << recording.name;
  }
}

TEST(EmulatedDevice, GivesEachArchitecturesHash) {
  for (const ArchitectureHash& recorded : architecture_hashes()) {
    const auto backend = backend_on(std::make_shared<EmulatedDevice>());
    EXPECT_EQ(recorded.compute({.chunk = 39, .backend = backend}), recorded.hash)
        << recorded.fixture;
  }
}

TEST(EmulatedDevice, GivesEachEncodersHash) {
  for (const EncoderHash& recorded : encoder_hashes()) {
    EXPECT_EQ(recorded.compute({.backend = backend_on(std::make_shared<EmulatedDevice>())}),
              recorded.hash)
        << recorded.fixture;
  }
}

TEST(EmulatedDevice, GivesTheHashOfPackedIntegers) {
  TinyRunner runner(open_checkpoint(LOCKSTEP_FIXTURES "/int4/gptq-asymmetric"), {},
                    {.chunk = 11, .backend = backend_on(std::make_shared<EmulatedDevice>())});
  EXPECT_EQ(hash_of(runner.logits(random_tokens(12, 1))), kPackedIntegersHash);
}

TEST(EmulatedDevice, GivesTheTowersHashWholeOrSplitWithTheCpu) {
  for (const bool is_split : {false, true}) {
    const TinyTower viewer(backend_on(std::make_shared<EmulatedDevice>()));
    Weights& weights = *viewer.tower->model.weights;
    if (is_split) weights.offload(0, weights.resident_bytes() - 1);
    EXPECT_EQ(weights.offloaded_bytes() > 0, is_split);
    EXPECT_GT(weights.resident_bytes(), 0);
    EXPECT_EQ(hash_of(viewer.rows(13)), kTowerHash);
    EXPECT_EQ(hash_of(viewer.rows()), kTowerHash);
  }
}

TEST(EmulatedDevice, ATowersPassKeepsWithinItsBound) {
  const auto device = std::make_shared<EmulatedDevice>();
  const TinyTower viewer(backend_on(device));
  const Tower& tower = *viewer.tower;
  static_cast<void>(viewer.rows());  // so that the back end has its own scratch memory
  tower.model.backend().finish();
  const size_t before = device->allocated_bytes();
  TowerPass pass(tower.model);
  const Pixels tile = noise_pixels({32, 32});
  const PixelValues values = {};
  tower.plan(pass, tile, values);
  EXPECT_LE(device->allocated_bytes() - before, tower.most_pass_bytes(kTinyTileRows));
  EXPECT_GT(device->allocated_bytes() - before, tower.most_pass_bytes(kTinyTileRows) / 3);
}

TEST(EmulatedDevice, SeveralEachTakeOneBatchOfAStepAndOnlyTheirOwnState) {
  const TinyCheckpoint tiny({.type = WeightType::kQ4_0, .layers = 5});
  const std::shared_ptr<EmulatedDevice> devices[] = {std::make_shared<EmulatedDevice>(),
                                                     std::make_shared<EmulatedDevice>(),
                                                     std::make_shared<EmulatedDevice>()};
  TinyRunner runner(tiny, {},
                    {.backend = backend_on(devices[0]),
                     .further_backends = {backend_on(devices[1]), backend_on(devices[2])}});
  Sequence sequence(runner.pools);
  const std::vector<TokenId> tokens = random_tokens(4, 1);
  std::vector<float> logits = runner.logits(sequence, std::span(tokens).first(3));
  for (const auto& device : devices) device->batches = 0;
  for (const float logit : runner.logits(sequence, std::span(tokens).last(1)))
    logits.push_back(logit);
  EXPECT_EQ(hash_of(logits), hash_of(TinyRunner(tiny).logits(tokens)));
  // The first looks up the embedding, and later has the last block and the head.
  EXPECT_EQ(devices[0]->batches, 2);
  EXPECT_EQ(devices[1]->batches, 1);
  EXPECT_EQ(devices[2]->batches, 1);

  // The first slab has 256 pages, and so has the second.
  std::vector<size_t> before;
  for (const auto& device : devices) before.push_back(device->allocated_bytes());
  sequence.reserve(257 * kDefaultPageTokens);
  const size_t layer_bytes = 256 * runner.model.state.page_bytes / 5;
  for (size_t i = 0; i < 3; ++i)
    EXPECT_EQ(devices[i]->allocated_bytes() - before[i], (i == 0 ? 1 : 2) * layer_bytes) << i;
}

// The lost batch could have held a copy for the cache, so no later answer could be trusted.
TEST(EmulatedDevice, AfterABatchHasFailedNothingMoreIsDelivered) {
  const auto device = std::make_shared<EmulatedDevice>();
  const std::shared_ptr<Backend> backend = backend_on(device);
  const Buffer buffer = backend->allocate(256, Memory::Pages::kSmall);
  backend->fill(buffer.get(), std::byte{1}, 256);
  device->kernels = {};
  EXPECT_TRUE(
      raises(ErrorKind::kSystem, "cuda:0 (an emulated GPU) failed", [&] { backend->finish(); }));
  device->kernels = list_kernels();
  EXPECT_TRUE(raises(ErrorKind::kSystem, "failed", [&] { backend->require_working(); }));
  std::byte first{};
  EXPECT_TRUE(raises(ErrorKind::kSystem, "cuda:0 (an emulated GPU) failed",
                     [&] { backend->download(buffer.get(), &first, 1); }));
}

TEST(EmulatedDevice, ABufferFitsInThePlaceOfOneThatQueuedWorkStillUses) {
  const std::shared_ptr<Backend> backend =
      backend_on(std::make_shared<EmulatedDevice>(1, 1, 8 << 20));
  for (int pass = 0; pass < 2; ++pass) {
    Buffer buffer;
    ASSERT_NO_THROW(buffer = backend->allocate(5 << 20, Memory::Pages::kSmall));
    backend->fill(buffer.get(), std::byte{1}, 256);
  }
}

TEST(EmulatedDevice, RunsAStepThatDecodesAsOneBatch) {
  const auto device = std::make_shared<EmulatedDevice>();
  const TinyShape shape = {.type = WeightType::kQ4_0, .layers = 4};
  TinyRunner runner(TinyCheckpoint(shape), {}, {.backend = backend_on(device)});
  Sequence sequence(runner.pools);
  runner.logits(sequence, random_tokens(3, 1));
  device->batches = device->launches_made = 0;
  runner.logits(sequence, random_tokens(1, 1));
  EXPECT_EQ(device->batches, 1);
  EXPECT_LE(device->launches_made, 10 * shape.layers + 6);
}

TEST(EmulatedDevice, ARemovedBarrierAndAReorderedSumAreEachCaught) {
  constexpr WeightType kTypes[] = {WeightType::kQ4_0};
  const auto check_with = [&](void (*spoil)(KernelList&)) {
    const auto device = std::make_shared<EmulatedDevice>();
    if (spoil != nullptr) spoil(device->kernels);
    conformance::require_conformance(*backend_on(device), "the GPU", kTypes, KvType::kF16);
  };
  EXPECT_NO_THROW(check_with(nullptr));
  for (const auto spoil : {add_kernel_without_barrier, add_kernel_with_reordered_sum})
    EXPECT_TRUE(raises(ErrorKind::kNumeric, "Q4_0", [&] { check_with(spoil); }));
}

TEST(EmulatedDevice, SaysSoWhenItIsFullAndGivesBackWhatItTook) {
  const auto device = std::make_shared<EmulatedDevice>(1, 1, 8 << 20);
  const size_t before = device->allocated_bytes();
  {
    const std::shared_ptr<Backend> backend = backend_on(device);
    const Buffer some = backend->allocate(5 << 20, Memory::Pages::kSmall);
    EXPECT_TRUE(raises(ErrorKind::kLimit, "--gpu-ram",
                       [&] { backend->allocate(5 << 20, Memory::Pages::kSmall); }));
  }
  EXPECT_EQ(device->allocated_bytes(), before);
}

}  // namespace
}  // namespace lockstep::cuda
