// Reads the records of `run --batch`, in Lockstep's short form or in OpenAI's batch form.
#pragma once

#include <string>
#include <vector>

#include "cli/input/local_server.h"
#include "cli/input/records.h"

namespace lockstep::cli {

struct BatchItem {
  RecordName name;
  std::string custom_id;  // as JSON; empty if it has none
  Request request;
  bool reports_parts = false;  // its answer has the reasoning and the calls apart from the text
};

struct Batch {
  std::vector<BatchItem> items;       // each has been checked against the engine
  std::vector<std::string> warnings;  // each once, however many records give it
};

// `prompter`, `sampling` and `stop` apply where a record does not say otherwise.
Batch read_batch(const TextFile& file, const Prompter& prompter, const SamplingOptions& sampling,
                 const StopOptions& stop);

}  // namespace lockstep::cli
