// The GGUF, safetensors and config.json readers, on good and damaged input.
#include <gtest/gtest.h>

#include "formats/checkpoint.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "support/errors.h"
#include "support/gguf_writer.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

std::string small_gguf() {
  return GgufWriter()
      .text("name", "tiny")
      .whole("count", 7)
      .real("epsilon", 0.25f)
      .texts("words", {"a", "", "bc"})
      .wholes("kinds", {1, -3})
      .tensor("floats", {2, 3}, 0, std::string(24, 'f'))
      .tensor("blocks", {1, 64}, 2, std::string(36, 'q'))
      .file();
}

std::string safetensors(const std::string& header, size_t data_bytes) {
  return GgufWriter::bytes_of<uint64_t>(header.size()) + header + std::string(data_bytes, 'd');
}

std::string one_tensor(const std::string& name) {
  return safetensors("{\"" + name + R"(":{"dtype":"BF16","shape":[2,2],"data_offsets":[0,8]}})", 8);
}

TEST(Gguf, GivesItsSettingsAndTensors) {
  const std::string file = small_gguf();
  const GgufContents contents = parse_gguf(file);
  EXPECT_EQ(contents.metadata.text("name"), "tiny");
  EXPECT_EQ(contents.metadata.integer("count"), 7);
  EXPECT_EQ(contents.metadata.number("epsilon"), 0.25);
  EXPECT_EQ(contents.metadata.texts("words")[2], "bc");
  EXPECT_EQ(contents.metadata.integers("kinds")[1], -3);
  EXPECT_EQ(contents.tensors.at("floats").shape, (std::vector<size_t>{2, 3}));
  EXPECT_EQ(contents.tensors.at("blocks").type, WeightType::kQ4_0);
  EXPECT_EQ(contents.tensors.at("blocks").bytes, std::string(36, 'q'));
}

TEST(Gguf, EveryTruncationIsReported) {
  const std::string file = small_gguf();
  for (size_t size = 4; size < file.size(); ++size) {
    const std::string cut = file.substr(0, size);
    EXPECT_TRUE(raises(ErrorKind::kCorrupt, "truncated", [&] { parse_gguf(cut); })) << size;
  }
}

TEST(Gguf, InconsistentHeadersAreRefused) {
  const auto refuses = [](ErrorKind kind, std::string_view part, const GgufWriter& writer) {
    return raises(kind, part, [&] { parse_gguf(writer.file()); });
  };
  const std::string endless = GgufWriter::bytes_of<uint32_t>(0) + GgufWriter::bytes_of(UINT64_MAX);
  EXPECT_TRUE(refuses(ErrorKind::kLimit, "claims", GgufWriter().setting("list", 9, endless)));
  EXPECT_TRUE(refuses(ErrorKind::kCorrupt, "unknown type", GgufWriter().setting("a", 99, "")));
  EXPECT_TRUE(refuses(ErrorKind::kCorrupt, "twice", GgufWriter().whole("a", 1).whole("a", 2)));
  EXPECT_TRUE(
      refuses(ErrorKind::kCorrupt, "alignment", GgufWriter().whole("general.alignment", 0)));
  EXPECT_TRUE(refuses(ErrorKind::kCorrupt, "2^48",
                      GgufWriter().tensor("t", {1ULL << 40, 1ULL << 40}, 0, "")));
  EXPECT_TRUE(refuses(ErrorKind::kCorrupt, "whole Q8_0", GgufWriter().tensor("t", {33}, 8, "")));
  EXPECT_TRUE(refuses(ErrorKind::kCorrupt, "overlaps",
                      GgufWriter().tensor("a", {9}, 0, "x").tensor("b", {1}, 0, "four")));
}

TEST(Gguf, ATypeThatCannotRunKeepsItsName) {
  const std::string file = GgufWriter().tensor("t", {256}, 35, std::string(66, 'x')).file();
  const StoredTensor tensor = parse_gguf(file).tensors.at("t");
  EXPECT_EQ(tensor.type, std::nullopt);
  EXPECT_EQ(tensor.type_name, "TQ2_0");
}

TEST(Safetensors, EveryTruncationIsReported) {
  const std::string file = one_tensor("w");
  EXPECT_EQ(parse_safetensors(file).at("w").bytes, "dddddddd");
  for (size_t size = 9; size < file.size(); ++size) {
    const std::string cut = file.substr(0, size);
    EXPECT_TRUE(raises(ErrorKind::kCorrupt, "truncated", [&] { parse_safetensors(cut); })) << size;
  }
}

TEST(Safetensors, InconsistentHeadersAreRefused) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"w":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", "should have 12 bytes"},
      {R"({"w":{"dtype":"F32","shape":[-2],"data_offsets":[0,8]}})", "'shape'"},
      {R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[8,0]}})", "'data_offsets'"},
      {R"({"w":[]})", "'dtype'"},
      {R"({"w":)", "expected JSON"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(raises(ErrorKind::kCorrupt, entry.second,
                       [&] { parse_safetensors(safetensors(entry.first, 8)); }));
  }
}

TEST(Metadata, FlattensJsonAndChecksTypes) {
  const Metadata values =
      parse_json_metadata(R"({"a": {"b": 2, "c": null}, "d": [1, 2.5], "e": ["x", "y"], "f": 0})");
  EXPECT_EQ(values.size("a.b", 2), 2);
  EXPECT_EQ(values.number("a.b"), 2.0);
  EXPECT_FALSE(values.contains("a.c"));
  EXPECT_EQ(values.numbers("d")[1], 2.5);
  EXPECT_EQ(values.text("e.1"), "y");
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "should be a string", [&] { (void)values.text("f"); }));
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "from 1 to 9", [&] { (void)values.size("f", 9); }));
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "'g' is missing", [&] { (void)values.size("g", 9); }));
}

TEST(Metadata, AcceptsTheConstantsThatPythonWrites) {
  const Metadata values = parse_json_metadata(R"({"a": [0.0, Infinity], "b": NaN, "c": "\"NaN"})");
  EXPECT_GT(values.numbers("a")[1], 1e200);
  EXPECT_FALSE(values.contains("b"));
  EXPECT_EQ(values.text("c"), "\"NaN");
}

TEST(Checkpoint, JoinsShardsAndChecksTheirIndex) {
  const TempFolder folder;
  folder.write("config.json", "{}");
  folder.write("1.safetensors", one_tensor("a"));
  folder.write("2.safetensors", one_tensor("b"));
  const auto open_with = [&](const std::string& file_of_b) {
    folder.write("model.safetensors.index.json",
                 R"({"weight_map": {"a": "1.safetensors", "b": ")" + file_of_b + "\"}}");
    return open_checkpoint(folder.path());
  };
  EXPECT_EQ(open_with("2.safetensors").tensors.size(), 2);
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "does not have", [&] { open_with("1.safetensors"); }));
  EXPECT_TRUE(raises(ErrorKind::kNotFound, "3.safetensors", [&] { open_with("3.safetensors"); }));
  EXPECT_TRUE(raises(ErrorKind::kCorrupt, "same folder", [&] { open_with("../2.safetensors"); }));
}

}  // namespace
}  // namespace lockstep
