// The file of `run --receipt`, which has a line for each answer.
#pragma once

#include <optional>
#include <string>

#include "base/atomic_file.h"
#include "lockstep/receipt.h"

namespace lockstep::cli {

class ReceiptFile {
 public:
  // Raises now, before any answer is made, if the file cannot be written.
  explicit ReceiptFile(std::optional<std::string> path) : path_(std::move(path)) {
    if (path_) file_.emplace(*path_);
  }

  [[nodiscard]] bool is_wanted() const { return path_.has_value(); }
  void add(const Receipt& receipt) { lines_ += receipt_to_json(receipt) + "\n"; }
  // Replaces the file with all the lines so far.
  void save() {
    if (!path_) return;
    if (!file_) file_.emplace(*path_);
    file_->write(lines_);
    file_->commit();
    file_.reset();
    if (is_special_file(*path_)) lines_.clear();  // a pipe keeps what it has been given
  }

 private:
  std::optional<std::string> path_;
  std::optional<AtomicFile> file_;
  std::string lines_;
};

}  // namespace lockstep::cli
