// A connection's life, and how it reads requests. connection_output.cpp has the rest.
#include "server/http/connection.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/ascii.h"

namespace lockstep::http {
namespace {

namespace beast = boost::beast;

constexpr size_t kMaxUnparsedBytes = 2 * kMaxHeadBytes;
constexpr size_t kMaxBriefBodyBytes = 1 << 20;

constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
// For when there is no memory even for an error message.
constexpr std::string_view kBareUnavailable =
    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 0\r\n"
    "Connection: close\r\n\r\n";

// The id goes into a header and the log as it is.
bool is_request_id(std::string_view text) {
  constexpr std::string_view kAllowed =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_.:";
  return !text.empty() && text.size() <= kMaxRequestIdBytes &&
         text.find_first_not_of(kAllowed) == std::string_view::npos;
}

}  // namespace

Connection::Connection(Site& site, asio::ip::tcp::socket socket)
    : site_(site), socket_(std::move(socket)), timer_(site.context) {}

void Connection::start(Connections::iterator place) {
  place_ = place;
  ErrorCode ignored;
  socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
  socket_.set_option(asio::socket_base::keep_alive(true), ignored);
  socket_.non_blocking(true, ignored);
  guard([&] { await_request(); });
}

bool Connection::is_busy() const {
  return phase_ == Phase::kBody || phase_ == Phase::kWorking || phase_ == Phase::kResponding;
}

void Connection::enter(Phase phase) {
  Connections& from = is_busy() ? site_.busy : site_.idle;
  phase_ = phase;
  Connections& to = is_busy() ? site_.busy : site_.idle;
  if (&to != &from) to.splice(to.end(), from, place_);
}

void Connection::close_if_unused() {
  ErrorCode ignored;
  if (phase_ == Phase::kLingering ||
      (phase_ == Phase::kHead && !parser_->got_some() && socket_.available(ignored) == 0)) {
    close();
  }
}

void Connection::close() {
  if (phase_ == Phase::kClosed) return;
  const std::shared_ptr<Connection> self = shared_from_this();
  if (is_busy()) record(Handler::kAbandoned);
  enter(Phase::kClosed);
  abandonment_.request_stop();
  timer_.cancel();
  ErrorCode ignored;
  socket_.close(ignored);
  awaits_task_ = false;
  site_.discard(task_);
  hold_body(0);
  hold_reply(0);
  site_.idle.erase(place_);
  if (site_.is_draining && site_.busy.empty() && site_.idle.empty()) site_.context.stop();
}

// Every way into a connection leads through this.
void Connection::guard(FunctionRef<void()> work) {
  if (phase_ == Phase::kClosed) return;
  const std::shared_ptr<Connection> self = shared_from_this();
  try {
    work();
  } catch (const std::bad_alloc&) {
    run_out_of_memory();
  }
}

void Connection::run_out_of_memory() {
  if (is_writing_ || has_sent_head_ || phase_ == Phase::kClosed) return close();
  abandonment_.request_stop();
  std::string().swap(parser_->get().body());
  try {
    refuse({503, "out_of_memory", "the server is out of memory"});
  } catch (const std::bad_alloc&) {
    ErrorCode ignored;
    socket_.write_some(asio::buffer(kBareUnavailable), ignored);
    record(503);
    enter(Phase::kLingering);
    close();
  }
}

void Connection::record(int status) {
  try {
    site_.handler->record(request_, status,
                          task_.empty() ? LogFields() : task_.front().response.log_fields);
  } catch (const std::bad_alloc&) {
    // Only the record is lost.
  }
}

void Connection::after(std::chrono::milliseconds delay, void (Connection::*action)()) {
  timer_.expires_after(delay);
  timer_.async_wait([self = shared_from_this(), round = ++timer_round_, action](ErrorCode error) {
    if (!error && round == self->timer_round_) self->guard([&] { (*self.*action)(); });
  });
}

void Connection::hold_body(size_t bytes) {
  site_.held_body_bytes += bytes - std::exchange(held_body_bytes_, bytes);
}

void Connection::hold_reply(size_t bytes) {
  site_.held_reply_bytes += bytes - std::exchange(held_reply_bytes_, bytes);
}

// Reading

void Connection::await_request() {
  enter(Phase::kHead);
  request_ = {};
  has_sent_head_ = is_keep_alive_due_ = false;
  parser_.emplace();
  parser_->header_limit(kMaxHeadBytes);
  parser_->body_limit(std::numeric_limits<uint64_t>::max());
  after(site_.options.idle_time, &Connection::time_out);
  parse();
  read();
}

void Connection::time_out() {
  if (!parser_->got_some()) return close();
  refuse({408, "timeout",
          fmt::format("the request stalled for longer than the limit of {} s",
                      std::chrono::duration<double>(site_.options.idle_time).count())});
}

void Connection::read() {
  if (is_reading_ || has_input_ended_ || phase_ == Phase::kClosed) return;
  if (input_.size() >= kMaxUnparsedBytes) return;
  auto on_read = [self = shared_from_this()](ErrorCode error, size_t bytes) {
    self->guard([&] { self->take_input(error, bytes); });
  };
  socket_.async_read_some(asio::buffer(landing_), std::move(on_read));
  is_reading_ = true;
}

void Connection::take_input(ErrorCode error, size_t bytes) {
  is_reading_ = false;
  has_input_ended_ = error.failed();
  const bool is_waiting = (phase_ == Phase::kWorking || has_source_) && !is_brief_;
  if (has_input_ended_ && (is_waiting || phase_ == Phase::kLingering)) return close();
  if (phase_ != Phase::kLingering) input_.append(landing_.data(), bytes);
  parse();
  read();
}

void Connection::parse() {
  while (phase_ == Phase::kHead || phase_ == Phase::kBody) {
    if (phase_ == Phase::kBody && parser_->is_done()) return hand_over();
    ErrorCode error = beast::http::error::need_more;
    try {
      if (!input_.empty()) input_.erase(0, parser_->put(asio::buffer(input_), error));
    } catch (const std::length_error&) {
      error = beast::http::error::header_limit;  // which the parser does not apply to trailers
    }
    if (error == beast::http::error::need_more) {
      if (input_.size() >= kMaxUnparsedBytes)
        return refuse({400, "malformed_http", "a chunk's head is too long"});
      if (has_input_ended_) close();
      return;
    }
    if (error == beast::http::error::bad_alloc) throw std::bad_alloc();
    if (error == beast::http::error::header_limit) {
      refuse({431, "headers_too_large",
              fmt::format("the headers are larger than the limit of {} bytes", kMaxHeadBytes)});
    } else if (error) {
      refuse({400, "malformed_http", "expected an HTTP/1.1 request, found a " + error.message()});
    } else if (phase_ == Phase::kBody) {
      take_body_part();
    } else if (parser_->is_header_done()) {
      take_head();
    }
  }
}

void Connection::take_head() {
  const auto& head = parser_->get();
  request_.age = {};
  request_.method = head.method_string();
  request_.path = head.target().substr(0, head.target().find('?'));
  request_.query = head.target().substr(std::min(request_.path.size() + 1, head.target().size()));
  for (const auto& field : head)
    request_.headers.emplace_back(lower_case(field.name_string()), field.value());
  const std::string_view id = request_.header("x-request-id");
  request_.id = is_request_id(id) ? std::string(id) : site_.new_request_id();
  is_unwanted_ = site_.busy.size() >= site_.max_requests;
  enter(Phase::kBody);
  if (std::optional<Response> response = site_.handler->screen(request_))
    return respond(std::move(*response));
  if (is_unwanted_) {
    return refuse({429, "too_many_connections",
                   fmt::format("the server is at its limit of {} connections with a request",
                               site_.max_requests)});
  }
  take_body_part();
  if (phase_ != Phase::kBody || lower_case(request_.header("expect")) != "100-continue") return;
  output_ = {asio::buffer(kContinue)};
  write();
}

void Connection::take_body_part() {
  const size_t limit = site_.options.body_bytes;
  hold_body(parser_->get().body().size());
  if (std::max<uint64_t>(held_body_bytes_, parser_->content_length().value_or(0)) > limit) {
    refuse({413, "body_too_large",
            fmt::format("the body is larger than the limit of {} bytes, which --max-body sets",
                        limit)});
  } else if (site_.held_body_bytes / kMaxHeldBodies > std::max(limit, Options().body_bytes)) {
    refuse({429, "too_many_bodies", "the server is receiving too many large requests"});
  } else {
    after(site_.options.idle_time, &Connection::time_out);
  }
}

std::function<void()> Connection::make_wake() {
  return [doorbell = site_.doorbell, weak = weak_from_this(), has_news = has_news_] {
    if (has_news->exchange(true)) return;
    doorbell->ring([weak] {
      if (const auto self = weak.lock()) self->resume();
    });
  };
}

void Connection::hand_over() {
  enter(Phase::kWorking);
  // The end of input usually means that the client has left, but `nc -N` still awaits its reply.
  // The two look the same, so only work that costs little goes on.
  is_brief_ = held_body_bytes_ <= kMaxBriefBodyBytes && site_.handler->is_brief(request_);
  if (has_input_ended_ && !is_brief_) return close();
  ++timer_round_;
  Task& task = task_.emplace_back(Task{weak_from_this(), request_});
  task.request.wake = make_wake();
  task.request.abandoned = abandonment_.get_token();
  task.request.body = std::move(parser_->get().body());
  task.held_body_bytes = std::exchange(held_body_bytes_, 0);
  *has_news_ = true;
  delegate(Task::Step::kAnswer);
}

void Connection::delegate(Task::Step step) {
  awaits_task_ = true;
  site_.delegate(task_, step);
}

}  // namespace lockstep::http
