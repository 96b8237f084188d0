#include "text/tokenizer/json_document.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "text/tokenizer/merge_rules.h"
#include "text/tokenizer/tokenizer_limits.h"

namespace lockstep {
namespace {

using Type = JsonNode::Type;

constexpr size_t kMaxNodes = size_t{1} << 20;

// The handler for nlohmann's SAX parser. Each event returns true, or raises an Error.
class DocumentBuilder {
 public:
  explicit DocumentBuilder(size_t text_bytes) : text_bytes_(text_bytes) {}

  JsonDocument take() { return std::move(document_); }

  bool null() { return scalar(Type::kNull, 0); }
  bool boolean(bool value) { return scalar(Type::kFlag, value ? 1 : 0); }
  bool number_float(double value, const std::string&) { return scalar(Type::kNumber, value); }
  bool binary(const Json::binary_t&) { return null(); }
  bool number_unsigned(uint64_t value) {
    return number_integer(static_cast<int64_t>(std::min<uint64_t>(value, INT64_MAX)));
  }

  bool number_integer(int64_t value) {
    if (section_ != Section::kVocabulary) return scalar(Type::kInteger, static_cast<double>(value));
    document_.vocabulary.add(value, key_, TokenKind::kPlain);
    ++document_.token_count;
    return true;
  }

  bool string(const std::string& value) {
    if (section_ == Section::kMerges && section_depth_ > 0) {
      add_half(value);
    } else if (section_ == Section::kMerges) {
      const auto [left, right] = split_merge(value);
      add_half(left);
      add_half(right);
    } else if (JsonNode* node = add(Type::kText)) {
      node->string = value;
    }
    return true;
  }

  bool key(const std::string& name) {
    key_ = name;
    return true;
  }

  bool start_object(size_t) { return open(Type::kObject); }
  bool start_array(size_t) { return open(Type::kList); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool parse_error(size_t byte, const std::string&, const std::exception&) const {
    fail(ErrorKind::kCorrupt, "expected JSON, found {} at byte {}",
         byte > text_bytes_ ? "the end of the text" : "a syntax error", byte);
  }

 private:
  // kSkipped is the vocabulary of another kind of model, which is refused later, by name.
  enum class Section { kTree, kVocabulary, kMerges, kSkipped };

  [[noreturn]] void fail_merge() const {
    fail(ErrorKind::kCorrupt, "merge {} should be a string or a pair of strings", pair_start_ / 2);
  }

  // Null within a skipped section.
  JsonNode* add(Type type) {
    if (section_ == Section::kSkipped) return nullptr;
    if (section_ == Section::kMerges) fail_merge();
    if (section_ == Section::kVocabulary) {
      fail(ErrorKind::kCorrupt, "the id of token {} should be an integer", excerpt(key_));
    }
    if (++node_count_ > kMaxNodes) {
      fail(ErrorKind::kLimit, "the settings hold more than the limit of {} values", kMaxNodes);
    }
    JsonNode& node = path_.empty() ? document_.root : path_.back()->children.emplace_back();
    node.type = type;
    if (!path_.empty()) node.name = path_.back()->type == Type::kObject ? key_ : "a list's item";
    return &node;
  }

  bool scalar(Type type, double number) {
    if (JsonNode* node = add(type)) node->number = number;
    return true;
  }

  void add_half(std::string_view half) {
    if (document_.merge_bounds.size() > 2 * kMaxMerges) {
      fail(ErrorKind::kLimit, "there are more merges than the limit of {}", kMaxMerges);
    }
    document_.merge_halves += half;
    document_.merge_bounds.push_back(static_cast<uint32_t>(document_.merge_halves.size()));
    if (section_depth_ == 0) pair_start_ = document_.merge_bounds.size() - 1;
  }

  bool open(Type type) {
    if (path_.size() + section_depth_ >= kMaxJsonDepth) {
      fail(ErrorKind::kLimit, "JSON nests deeper than the limit of {} levels", kMaxJsonDepth);
    }
    const bool is_pair = section_ == Section::kMerges && section_depth_ == 0 && type == Type::kList;
    if (is_pair || section_ == Section::kSkipped) {
      ++section_depth_;
      return true;
    }
    path_.push_back(add(type));
    if (path_.size() == 3 && path_[1]->name == "model") {
      if (path_[2]->name == "vocab") {
        section_ = type == Type::kObject ? Section::kVocabulary : Section::kSkipped;
      } else if (path_[2]->name == "merges" && type == Type::kList) {
        section_ = Section::kMerges;
      }
    }
    return true;
  }

  bool close() {
    if (section_depth_ == 0) {
      path_.pop_back();
      section_ = Section::kTree;
      return true;
    }
    --section_depth_;
    if (section_ == Section::kMerges) {
      if (document_.merge_bounds.size() - 1 != pair_start_ + 2) fail_merge();
      pair_start_ += 2;
    }
    return true;
  }

  size_t text_bytes_;
  JsonDocument document_;
  std::vector<JsonNode*> path_;  // the open lists and objects of the tree
  std::string key_;
  size_t node_count_ = 0;
  Section section_ = Section::kTree;
  size_t section_depth_ = 0;  // of lists and objects open within the section
  size_t pair_start_ = 0;     // the number of halves before the current merge
};

}  // namespace

JsonDocument parse_json_document(std::string_view text) {
  if (text.size() > kMaxTokenizerFileBytes) {
    fail(ErrorKind::kLimit, "it has {} bytes; the limit is {}", text.size(),
         kMaxTokenizerFileBytes);
  }
  // A file that is cut within an id would otherwise be blamed for giving that id twice.
  if (!text.empty() && text.back() >= '0' && text.back() <= '9') {
    fail(ErrorKind::kCorrupt, "expected JSON, found the end of the text at byte {}", text.size());
  }
  DocumentBuilder builder(text.size());
  Json::sax_parse(text.data(), text.data() + text.size(), &builder);
  JsonDocument document = builder.take();
  document.root.require(Type::kObject, "the top level");
  return document;
}

}  // namespace lockstep
