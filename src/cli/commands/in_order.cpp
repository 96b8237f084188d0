#include "cli/commands/in_order.h"

#include <deque>

#include "cli/terminal/output.h"

namespace lockstep::cli {

void run_in_order(Engine& engine, const RequestList& work, size_t group) {
  engine.load();
  const ProgressCallback progress = progress_bar();
  const auto report = [&](size_t done) {
    if (progress) progress({"input", done, work.prompt_tokens, ProgressUnit::kTokens});
  };
  std::deque<Generation> running;
  size_t tokens_done = 0;
  for (size_t index = 0; index < work.requests; ++index) {
    if (running.size() < group) {
      std::vector<Request> requests;
      for (size_t next = index + running.size(); next < work.requests && requests.size() < group;
           ++next)
        requests.emplace_back(work.make(next)).wants_receipt = work.take_receipt != nullptr;
      for (Generation& each : engine.submit_all(std::move(requests)))
        running.push_back(std::move(each));
    }
    report(tokens_done);
    while (const std::optional<Update> update = running.front().next())
      report(tokens_done + update->prompt_tokens_done);
    const Result result = running.front().wait();
    tokens_done += result.prompt_tokens;
    report(work.prompt_tokens);  // clears the bar, since a result may be printed
    work.take(index, result);
    if (work.take_receipt) work.take_receipt(running.front().receipt());
    running.pop_front();
  }
}

}  // namespace lockstep::cli
