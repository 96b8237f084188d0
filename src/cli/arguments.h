// The command line, parsed.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "lockstep/options.h"
#include "lockstep/sampling.h"

namespace lockstep::cli {

enum class Command { kRun, kLogits, kTokenize, kBench, kPull, kInfo };

struct RunArguments {
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  std::optional<std::string> chat_template;  // a file
  std::string template_variables;            // a JSON object
  std::optional<std::chrono::sys_seconds> date;
  bool raw = false;
  SamplingOptions sampling;
  StopOptions stop;
};

struct LogitsArguments {
  std::string tokens;  // a list, or @ and a file
  std::string out;
  std::optional<size_t> keep;
};

struct BenchArguments {
  size_t prompt = 512;
  size_t generate = 64;
  size_t depth = 0;
  size_t sequences = 1;
  size_t repeat = 3;
  bool profile = false;
};

struct Arguments {
  Command command = Command::kRun;
  std::string model;
  bool json = false;
  EngineOptions engine;
  RunArguments run;
  LogitsArguments logits;
  BenchArguments bench;
};

// Nothing if the help or the version was asked for, and has been printed.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace lockstep::cli
