// A mapped file that someone changes, and the SIGBUS that comes of cutting it short.
#include "base/mapped_file.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/thread_pool.h"
#include "support/file_changes.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

constexpr size_t kMappedBytes = 1 << 18;
constexpr int kHostsStatus = 42;

class MappedFiles : public testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "fast"); }

  [[nodiscard]] std::filesystem::path write(std::string_view name = "a") const {
    return folder_.write(name, std::string(kMappedBytes, 'x'));
  }

  // Reads a lost page of a mapping that is not Lockstep's.
  void fault_elsewhere() const {
    const File file(folder_.write("empty", ""), Open::kRead);
    const void* page = ::mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
    ::_exit(*static_cast<const volatile char*>(page));
  }

  TempFolder folder_;
};

TEST_F(MappedFiles, EveryWriteIsNoticed) {
  for (const FileChange& change : writes()) {
    const MappedFile file(write());
    EXPECT_FALSE(file.has_changed()) << change.name;
    change.apply(file.path());
    EXPECT_TRUE(file.has_changed()) << change.name;
  }
}

TEST_F(MappedFiles, AWriteToASiblingIsNoticed) {
  const MappedFile first(write("a"));
  const MappedFile second(write("b"), &first);
  keeping_time<write_in_place>(second.path());
  EXPECT_TRUE(second.has_changed());
}

TEST_F(MappedFiles, NamesAndPermissionsDoNotCount) {
  for (const FileChange& change : harmless_changes()) {
    const MappedFile file(write(change.name));
    change.apply(file.path());
    EXPECT_FALSE(file.has_changed()) << change.name;
    EXPECT_EQ(std::ranges::count(file.bytes(), 'x'), kMappedBytes) << change.name;
  }
}

TEST_F(MappedFiles, AForkedChildLeavesItsParentsWatchAlone) {
  std::optional<MappedFile> file(write());
  EXPECT_EXIT((file.reset(), ::_exit(0)), testing::ExitedWithCode(0), "");
  EXPECT_FALSE(file->has_changed());
  keeping_time<write_in_place>(file->path());
  EXPECT_TRUE(file->has_changed());
}

TEST_F(MappedFiles, LostPagesReadAsZerosInThreadsThatBeganWithSignalsBlocked) {
  std::thread([&] {
    sigset_t all;
    sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    ThreadPool pool(3);
    const MappedFile file(write());
    std::filesystem::resize_file(file.path(), 0);
    std::atomic<size_t> started = 0;
    std::atomic<size_t> zeros = 0;
    pool.run(3, [&](size_t /*task*/, size_t thread) {
      for (++started; started < 3;) std::this_thread::yield();
      while (thread == 0 && zeros == 0) std::this_thread::yield();  // so that a worker faults
      zeros += std::ranges::count(file.bytes(), 0);
    });
    EXPECT_EQ(zeros, 3 * kMappedBytes);
    EXPECT_TRUE(file.has_changed());
  }).join();
}

TEST_F(MappedFiles, TheHostsHandlerGetsOnlyItsOwnFaults) {
  const auto host = [&] {
    const auto file = std::make_shared<const MappedFile>(write());
    std::signal(SIGBUS, [](int) { ::_exit(kHostsStatus); });
    require_unchanged({&file, 1});
    std::filesystem::resize_file(file->path(), 0);
    std::fprintf(stderr, "read %d\n", file->bytes()[0]);
    fault_elsewhere();
  };
  EXPECT_EXIT(host(), testing::ExitedWithCode(kHostsStatus), "read 0");
}

// Python's faulthandler does this: it prints a traceback, puts the earlier handler back, and
// raises.
TEST_F(MappedFiles, AHostThatPassesItsFaultBackStillEnds) {
  static struct sigaction earlier;
  const auto host = [&] {
    const auto file = std::make_shared<const MappedFile>(write());
    struct sigaction action {};
    action.sa_handler = [](int) {
      ::sigaction(SIGBUS, &earlier, nullptr);
      ::raise(SIGBUS);
    };
    ::sigaction(SIGBUS, &action, &earlier);
    require_unchanged({&file, 1});
    fault_elsewhere();
  };
  EXPECT_EXIT(host(), testing::KilledBySignal(SIGBUS), "");
}

}  // namespace
}  // namespace lockstep
