// How a connection sends its responses.
#include "server/http/connection.h"

#include <fmt/core.h>
#include <boost/beast/http/status.hpp>

#include <algorithm>

namespace lockstep::http {
namespace {

// Closing with input unread would reset the connection, and the client would miss the response.
constexpr std::chrono::seconds kLingerTime(5);

std::string head_text(const Response& response, std::string_view id, bool is_reusable) {
  std::string text = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nX-Request-Id: {}\r\n", response.status,
      std::string_view(obsolete_reason(boost::beast::http::int_to_status(response.status))),
      response.content_type, id);
  for (const auto& [name, value] : response.headers) text += fmt::format("{}: {}\r\n", name, value);
  return text + (is_reusable ? "Connection: keep-alive\r\n" : "Connection: close\r\n");
}

}  // namespace

void Connection::refuse(const Refusal& refusal) {
  is_unwanted_ = true;
  awaits_task_ = false;
  site_.discard(task_);
  if (request_.id.empty()) request_.id = site_.new_request_id();
  respond(site_.handler->refuse(request_, refusal));
}

void Connection::respond(Response response) {
  task_.push_back({.response = std::move(response)});
  hold_body(0);
  take_response();
}

void Connection::take_back(Tasks& task) {
  if (!std::exchange(awaits_task_, false)) return;
  task_.swap(task);
  guard([&] {
    const Response& response = task_.front().response;
    if (task_.front().is_out_of_memory) throw std::bad_alloc();
    if (response.is_stream || response.body.size() <= kSmallReplyBytes ||
        (site_.held_reply_bytes + response.body.size()) / kMaxHeldReplies <=
            site_.options.reply_bytes) {
      return take_response();
    }
    refuse({429, "too_many_replies", "too many large replies are waiting to be read"});
  });
}

void Connection::take_response() {
  if (phase_ != Phase::kResponding && !is_writing_) ++timer_round_;
  enter(Phase::kResponding);
  const Response& response = task_.front().response;
  has_source_ = response.source != nullptr || response.later != nullptr;
  has_output_ = response.is_stream || !has_source_;
  if (response.later) is_brief_ = false;  // what it waits for may cost a great deal
  if (response.later && has_input_ended_) return close();
  pump();
}

void Connection::resume() {
  guard([&] { pump(); });
}

// The source is pulled only while nothing is being written, so a slow reader costs no more memory.
void Connection::pump() {
  if (phase_ != Phase::kResponding || is_writing_ || awaits_task_) return;
  if (std::exchange(has_output_, false)) frame(task_.front().response);
  if (asio::buffer_size(output_) > 0) {
    write();
    has_sent_head_ = true;
  } else if (!has_source_) {
    end_response();
  } else if (std::exchange(is_keep_alive_due_, false)) {
    delegate(Task::Step::kKeepAlive);
  } else if (has_news_->exchange(false)) {
    delegate(Task::Step::kPull);
  }
}

// The body is sent from where it is, since copying a large one would take long.
void Connection::frame(const Response& response) {
  const bool is_stream = response.is_stream;
  const bool is_chunked = is_stream && parser_->get().version() >= 11;
  framing_.clear();
  if (!has_sent_head_) {
    is_reusable_ = !is_unwanted_ && !site_.is_draining && parser_->is_done() &&
                   parser_->keep_alive() && is_chunked == is_stream;
    framing_ = head_text(response, request_.id, is_reusable_);
    if (is_chunked) framing_ += "Transfer-Encoding: chunked\r\n";
    if (!is_stream && response.status != 204)
      framing_ += fmt::format("Content-Length: {}\r\n", response.body.size());
    framing_ += "\r\n";
  }
  const std::string_view body = request_.method == "HEAD" ? std::string_view() : response.body;
  std::string_view ending;
  if (is_chunked && !body.empty()) {
    framing_ += fmt::format("{:x}\r\n", body.size());
    ending = has_source_ ? "\r\n" : "\r\n0\r\n\r\n";
  } else if (is_chunked && !has_source_) {
    ending = "0\r\n\r\n";
  }
  output_ = {asio::buffer(framing_), asio::buffer(body), asio::buffer(ending)};
  hold_reply(body.size());
}

void Connection::send_keep_alive() {
  is_keep_alive_due_ = true;
  pump();
}

void Connection::write() {
  if (phase_ == Phase::kResponding) after(site_.options.idle_time, &Connection::close);
  auto on_written = [self = shared_from_this()](ErrorCode error, size_t bytes) {
    self->guard([&] { error ? self->close() : self->advance_output(bytes); });
  };
  socket_.async_write_some(output_, std::move(on_written));
  is_writing_ = true;
}

void Connection::advance_output(size_t bytes) {
  for (asio::const_buffer& part : output_) {
    const size_t sent = std::min(bytes, part.size());
    part += sent;
    bytes -= sent;
  }
  if (asio::buffer_size(output_) > 0) return write();
  is_writing_ = false;
  hold_reply(0);
  if (phase_ != Phase::kResponding) return;
  ++timer_round_;
  if (has_source_ && has_sent_head_)
    after(site_.options.keep_alive_time, &Connection::send_keep_alive);
  pump();
}

void Connection::end_response() {
  record(task_.front().response.status);
  site_.discard(task_);
  if (is_reusable_ && !site_.is_draining) return await_request();
  enter(Phase::kLingering);
  ErrorCode ignored;
  socket_.shutdown(asio::socket_base::shutdown_send, ignored);
  if (has_input_ended_ || (parser_->is_done() && input_.empty())) return close();
  parser_.reset();
  input_.clear();
  after(kLingerTime, &Connection::close);
  read();
}

}  // namespace lockstep::http
