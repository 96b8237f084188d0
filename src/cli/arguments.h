// The command line, parsed.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "audit/finding.h"
#include "lockstep/options.h"
#include "lockstep/sampling.h"
#include "server/http/http_server.h"
#include "server/options.h"

namespace lockstep::cli {

enum class Command {
  kRun,
  kServe,
  kScore,
  kLogits,
  kTokenize,
  kBench,
  kAudit,
  kPull,
  kInfo,
  kCache
};

struct TemplateArguments {
  std::optional<std::string> template_file;
  std::string variables;  // a JSON object
  std::optional<std::chrono::sys_seconds> date;
};

struct RunArguments {
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  std::optional<std::string> schema_file;
  std::optional<std::string> batch_file;
  std::optional<std::string> session_file;
  std::optional<std::string> save_as;
  bool raw = false;
};

struct ServeArguments {
  http::Options http;
  server::ServiceOptions service;
};

enum class ScoreFormat { kText, kLines };
inline constexpr std::string_view kScoreFormatNames[] = {"text", "jsonl"};

struct ScoreArguments {
  std::string file;
  std::optional<ScoreFormat> format;
  std::optional<size_t> window;
  std::optional<size_t> stride;
  std::optional<std::string> against;
  std::optional<size_t> top;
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
  size_t verify = 0;
  bool has_drafter = false;  // by a flag, and not by default
  std::optional<float> acceptance;
  bool profile = false;
};

inline constexpr size_t kMaxAuditWords = 1'000'000;

struct ServerArguments {
  std::optional<std::string> url;
  std::optional<std::string> api_key;
  std::string name;
};

// Also for `bench` on servers.
struct AuditArguments {
  ServerArguments first;
  ServerArguments second;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  std::optional<uint64_t> seed;
  std::optional<std::string> html_file;
  std::optional<audit::Requirement> requirement;
  bool is_thorough = false;
  std::vector<std::string> only;
  std::optional<size_t> words;
  std::optional<size_t> generate;
  std::optional<size_t> pressure;
  std::optional<std::string> replay_file;
};

enum class CacheAction { kList, kVerify, kPrune };
inline constexpr std::string_view kCacheActionNames[] = {"list", "verify", "prune"};

struct CacheArguments {
  CacheAction action = CacheAction::kList;
  std::string folder;
  std::optional<size_t> bytes;
  std::optional<size_t> idle_days;
};

struct Arguments {
  Command command = Command::kRun;
  std::string model;
  bool json = false;
  EngineOptions engine;
  TemplateArguments chat;
  SamplingOptions sampling;
  StopOptions stop;
  RunArguments run;
  ServeArguments serve;
  ScoreArguments score;
  LogitsArguments logits;
  BenchArguments bench;
  AuditArguments audit;
  CacheArguments cache;
};

// Nothing if the help or the version was asked for, and has been printed.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

}  // namespace lockstep::cli
