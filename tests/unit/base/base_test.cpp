// Errors, files, memory and the thread pool.
#include <gtest/gtest.h>

#include <atomic>
#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "base/atomic_file.h"
#include "base/cancellation.h"
#include "base/error.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "base/memory.h"
#include "base/platform/system.h"
#include "base/thread_pool.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

TEST(Errors, AMessageIsOneLineWithoutControlCodes) {
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "file: a\\nb\\x1b[2J", [] {
    with_subject("file", [] { fail(ErrorKind::kCorrupt, "{}", "a\nb\x1b[2J"); });
  }));
}

TEST(Errors, OnlyValidPrintableTextPassesUnescaped) {
  EXPECT_EQ(printable("é€😀\t\xE9 \xC2\x9B \xED\xA0\x80", "\t"),
            "é€😀\t\\xe9 \\xc2\\x9b \\xed\\xa0\\x80");
}

TEST(Errors, AnExcerptEndsBetweenCharacters) {
  const std::string start(79, 'a');
  EXPECT_EQ(excerpt(start + "éé"), "'" + start + "...'");
}

TEST(Files, TextLosesItsByteOrderMark) {
  const TempFolder folder;
  EXPECT_EQ(read_text_file(folder.write("a", "\xEF\xBB\xBF{}"), 100), "{}");
}

TEST(Files, WhatCannotBeReadIsNamed) {
  const TempFolder folder;
  const auto pointer =
      folder.write("p", "version https://git-lfs.github.com/spec/v1\noid sha256:0");
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "git lfs pull", [&] { const MappedFile file(pointer); }));
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "git lfs pull", [&] { read_text_file(pointer, 100); }));
  EXPECT_TRUE(raises(ErrorKind::kLimit, "10 bytes", [&] { read_text_file(pointer, 10); }));
  EXPECT_TRUE(raises(ErrorKind::kUnsupported, "UTF-16",
                     [&] { read_text_file(folder.write("w", "\xFF\xFEx"), 10); }));
  EXPECT_TRUE(raises(ErrorKind::kNotFound, "absent",
                     [&] { read_text_file(folder.path() / "absent", 10); }));
  EXPECT_TRUE(
      raises(ErrorKind::kSystem, "directory", [&] { const MappedFile file(folder.path()); }));
}

TEST(Files, AReleasedMappingStaysReadable) {
  const TempFolder folder;
  const std::string bytes(20000, 'x');
  const MappedFile file(folder.write("a", bytes));
  file.release(file.bytes().substr(5000, 9000));
  EXPECT_EQ(file.bytes(), bytes);
}

TEST(Files, AnUncommittedWriteLeavesTheOldFileAndNothingElse) {
  const TempFolder folder;
  const auto path = folder.write("a", "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(read_text_file(path, 100), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);

  AtomicFile file(path);
  file.write("new");
  file.commit();
  EXPECT_EQ(read_text_file(path, 100), "new");
}

TEST(Files, AWriteRemovesWhatKilledWritersLeftAndNothingElse) {
  const TempFolder folder;
  const auto path = folder.path() / "a";
  const auto die_writing = [&] {
    AtomicFile file(path);
    file.write("lost");
    std::_Exit(9);
  };
  AtomicFile in_progress(path);
  in_progress.write("last");
  for (const char* other : {"b.0123abcd.part", "a.part", "a.notes123.part", "a.0123abcd.part.txt"})
    folder.write(other, "mine");
  if (kIsWindows) {  // where a death test starts afresh, in another folder
    folder.write("a.0123abcd.part", "lost");
  } else {
    EXPECT_EXIT(die_writing(), testing::ExitedWithCode(9), "");
  }
  EXPECT_EQ(names_in(folder.path()).size(), 6);

  AtomicFile(path).write("abandoned");
  EXPECT_EQ(names_in(folder.path()).size(), 5);
  in_progress.commit();
  EXPECT_EQ(read_text_file(path, 100), "last");
  EXPECT_EQ(names_in(folder.path()).size(), 5);
}

TEST(Json, OnlyBracketsOutsideStringsCountTowardsTheDepth) {
  EXPECT_NO_THROW(check_json_depth(R"(["\")" + std::string(1000, '[') + "\"]"));
  EXPECT_TRUE(
      raises(ErrorKind::kLimit, "64 levels", [] { check_json_depth(std::string(65, '[')); }));
}

TEST(Memory, IsZeroedAndAlignedForHugePages) {
  const Memory memory(3'000'001, Memory::Pages::kHuge);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.data()) % (2 << 20), 0);
  EXPECT_EQ(memory.data()[3'000'000], std::byte{0});
}

TEST(Memory, DiscardedPagesReadAsZerosAndTheirNeighboursStay) {
  constexpr size_t kPart = 1 << 16;
  const Memory memory(3 * kPart);
  memory.poison();
  discard_memory(memory.data() + kPart - 1, kPart + 2);
  EXPECT_EQ(std::count(memory.data(), memory.data() + 3 * kPart, std::byte{0}), kPart);
  EXPECT_EQ(memory.data()[kPart], std::byte{0});
}

// Each sum is just off half-way between two floats, but lands there if it is first made a double.
TEST(FusedMultiplyAdd, RoundsOnce) {
  const volatile float half_way = 0x1.001p0F;  // when squared
  EXPECT_EQ(std::fma(half_way, half_way, 0x1p-80F), 0x1.002002p0F);
  EXPECT_EQ(std::fma(half_way, half_way, -0x1p-80F), 0x1.002p0F);
  EXPECT_EQ(std::fma(-half_way, half_way, -0x1p-80F), -0x1.002002p0F);
  const volatile float tiny = 0x1.000002p-75F;
  EXPECT_EQ(std::fma(tiny, 0x1.fffffcp-76F, 0x1.000004p-127F), 0x1.000004p-127F);
}

TEST(Memory, AnImpossibleSizeIsAnError) {
  EXPECT_TRUE(
      raises(ErrorKind::kSystem, "cannot allocate", [] { const Memory memory(size_t{1} << 60); }));
}

TEST(ThreadPool, RunsEachTaskOnceAndNeverSharesAThreadIndex) {
  for (const size_t threads : {1, 2, 3, 7}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> busy(threads);
    for (size_t count = 0; count < 300; ++count) {
      std::vector<int> runs(count);
      pool.run(count, [&](size_t task, size_t thread) {
        runs[task] += ++busy.at(thread);
        --busy[thread];
      });
      ASSERT_EQ(runs, std::vector<int>(count, 1)) << threads << " threads";
    }
  }
}

TEST(ThreadPool, OthersFinishTheShareOfAThreadThatIsStuck) {
  ThreadPool pool(2);
  std::atomic<int> finished = 0;
  pool.run(10, [&](size_t task, size_t /*thread*/) {
    while (task == 0 && finished < 9) std::this_thread::yield();
    ++finished;
  });
  EXPECT_EQ(finished, 10);
}

TEST(ThreadPool, PassesOnAnExceptionAndCarriesOn) {
  ThreadPool pool(3);
  EXPECT_TRUE(raises(ErrorKind::kLimit, "task 5", [&] {
    pool.run(9, [](size_t task, size_t /*thread*/) {
      if (task == 5) fail(ErrorKind::kLimit, "task {}", task);
    });
  }));
  std::atomic<int> finished = 0;
  pool.run(9, [&](size_t, size_t) { ++finished; });
  EXPECT_EQ(finished, 9);
}

TEST(ThreadPool, WorkersDoNotInheritTheHostsRounding) {
  std::fesetround(FE_UPWARD);
  ThreadPool pool(2);
  std::fesetround(FE_TONEAREST);
  std::atomic<int> worker_mode = -1;
  pool.run(2, [&](size_t /*task*/, size_t thread) {
    if (thread == 1) worker_mode = std::fegetround();
    while (worker_mode == -1) std::this_thread::yield();
  });
  EXPECT_EQ(worker_mode, FE_TONEAREST);
}

TEST(Cancellation, EndsALoopWithinItsPeriodAndOnlyInItsScope) {
  std::stop_source source;
  {
    const CancellationScope scope(source.get_token());
    size_t steps = 0;
    const auto work = [&] {
      for (; steps < 100'000; ++steps) {
        if (steps == 5000) source.request_stop();
        poll_cancellation(steps);
      }
    };
    EXPECT_THROW(work(), Cancelled);
    EXPECT_GE(steps, 5000);
    EXPECT_LE(steps, 5000 + 1024);
    std::thread([] { EXPECT_NO_THROW(throw_if_cancelled()); }).join();
  }
  EXPECT_NO_THROW(throw_if_cancelled());
}

}  // namespace
}  // namespace lockstep
