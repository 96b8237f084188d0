// What files, and their names, do differently on Windows.
#include <gtest/gtest.h>

#include <algorithm>

#include "base/atomic_file.h"
#include "base/mapped_file.h"
#include "base/platform/windows/win32.h"
#include "support/errors.h"
#include "support/file_changes.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

TEST(WindowsFiles, ANarrowPathIsUtf8) {
  const TempFolder folder;
  folder.write("модель 模型 😀", "x");
  EXPECT_EQ(read_text_file(folder.path() / L"модель 模型 😀", 1), "x");
  EXPECT_EQ(names_in(folder.path()), std::vector<std::string>{"модель 模型 😀"});
}

TEST(WindowsFiles, ANameFromElsewhereStaysInItsFolder) {
  for (const char* name : {"..\\a", "C:a", "a:stream", "..", "a.", "a ", "NUL", "con.json", "COM1"})
    EXPECT_FALSE(is_plain_file_name(name)) << name;
  for (const char* name : {"config.json", "a b.gguf", ".gitattributes", "console", "é", "COM10"})
    EXPECT_TRUE(is_plain_file_name(name)) << name;
}

TEST(WindowsFiles, NobodyCanWriteToAMappedFile) {
  const TempFolder folder;
  const auto path = folder.write("a", std::string(1 << 16, 'x'));
  {
    const MappedFile file(path);
    EXPECT_TRUE(raises(ErrorKind::kSystem, "another program", [&] { write_in_place(path); }));
    copy_over(path);
    EXPECT_FALSE(file.has_changed());
    EXPECT_EQ(std::ranges::count(file.bytes(), 'x'), 1 << 16);
  }
  EXPECT_NO_THROW(write_in_place(path));
}

TEST(WindowsFiles, AWriterThatCameFirstIsNoticed) {
  const TempFolder folder;
  const auto path = folder.write("a", std::string(1 << 16, 'x'));
  set_modified_time(path, std::chrono::system_clock::now() - std::chrono::hours(1));
  File writer(path, Open::kWrite);
  const MappedFile file(path);
  EXPECT_FALSE(file.has_changed());
  writer.write("y");
  EXPECT_TRUE(file.has_changed());
}

TEST(WindowsFiles, AMappingWhoseDiskFailsReadsAsZeros) {
  const TempFolder folder;
  const MappedFile file(folder.write("a", std::string(1 << 17, 'x')));
  const ULONG_PTR fault[] = {EXCEPTION_READ_FAULT,
                             reinterpret_cast<ULONG_PTR>(&file.bytes()[70'000]), 0};
  ::RaiseException(EXCEPTION_IN_PAGE_ERROR, 0, 3, fault);
  EXPECT_EQ(std::ranges::count(file.bytes(), 0), 1 << 17);
  EXPECT_TRUE(file.has_changed());
}

}  // namespace
}  // namespace lockstep
