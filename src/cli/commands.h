// The commands. Each returns its exit code, or raises an Error.
#pragma once

#include "cli/arguments.h"
#include "engine/open_model.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

inline constexpr int kFailedAuditExit = 11;
inline constexpr int kInterruptedExit = 130;
inline constexpr size_t kMaxInputBytes = 256 << 20;

int run(const Arguments& arguments);
int run_batch(const Arguments& arguments);
int serve(const Arguments& arguments);
int score(const Arguments& arguments);
int logits(const Arguments& arguments);
int tokenize(const Arguments& arguments);
int bench(const Arguments& arguments);
int bench_servers(const Arguments& arguments);
int run_audit(const Arguments& arguments);
int cache(const Arguments& arguments);
int pull(const Arguments& arguments);
int info(const Arguments& arguments);

// Both with progress and notices on the terminal.
Engine open_engine(const Arguments& arguments, const EngineOptions& options);
HubRequest hub_request(HubFiles files = HubFiles::kAll);

}  // namespace lockstep::cli
