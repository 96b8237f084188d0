#include "server/http/http_server.h"

#include <future>

#include "base/error.h"
#include "base/platform/system.h"
#include "server/http/connection.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/signal_set.hpp>

namespace lockstep::http {
namespace {

using Tcp = asio::ip::tcp;

// How long to wait when files or memory have run out.
constexpr std::chrono::milliseconds kRetryTime(10);
constexpr size_t kAcceptsInTurn = 64;

// Where a name has both kinds of address, clients mostly try IPv4.
Tcp::endpoint find_address(asio::io_context& context, const Options& options) {
  ErrorCode error;
  const auto found = Tcp::resolver(context).resolve(options.host, std::to_string(options.port),
                                                    Tcp::resolver::numeric_service, error);
  if (error || found.empty() || options.host.empty()) {
    fail(ErrorKind::kInvalidArgument, "--host: expected an address of this machine, found {}",
         excerpt(options.host));
  }
  for (const auto& entry : found) {
    if (entry.endpoint().address().is_v4()) return entry.endpoint();
  }
  return found.begin()->endpoint();
}

}  // namespace

class Server::Listener {
 public:
  explicit Listener(const Options& options) : site_(options) {
    const Tcp::endpoint address = find_address(site_.context, options);
    ErrorCode error;
    acceptor_.open(address.protocol(), error);
    // On Windows a port is free as soon as it is closed, and this would let two servers share one.
    if (!error) acceptor_.set_option(Tcp::acceptor::reuse_address(!kIsWindows), error);
    if (!error) acceptor_.non_blocking(true, error);
    if (!error) acceptor_.bind(address, error);
    if (!error) acceptor_.listen(Tcp::acceptor::max_listen_connections, error);
    if (error) {
      fail(ErrorKind::kSystem,
           "cannot listen on port {} of {}: {}; choose another --port or --host", options.port,
           options.host, error.message());
    }
    address_ = acceptor_.local_endpoint();
  }

  [[nodiscard]] const Tcp::endpoint& address() const { return address_; }
  [[nodiscard]] std::string url() const {
    const std::string host = address_.address().to_string();
    return fmt::format("http://{}:{}", address_.address().is_v6() ? "[" + host + "]" : host,
                       address_.port());
  }

  void run(Handler& handler, FunctionRef<void()> prepare,
           FunctionRef<void(std::string_view)> report) {
    site_.handler = &handler;
    report_ = &report;
    std::future<void> serving = std::async(std::launch::async, [this] { serve(); });
    try {
      prepare();
      // Until now there was nothing to finish, so a signal has ended the process as usual.
      for (const int signal : {SIGINT, SIGTERM}) signals_.add(signal);
      report("listening on " + url());
      is_prepared_ = true;
      site_.context.stop();
      serving.get();
    } catch (...) {
      is_dropped_ = true;
      site_.context.stop();
      if (serving.valid()) serving.wait();
      shut_down();
      throw;
    }
    shut_down();
  }

 private:
  // The I/O thread. Stopping the context needs no memory, so any thread can make it come round this
  // loop, and take up whatever a failed allocation has left undone.
  void serve() {
    const auto work = asio::make_work_guard(site_.context);
    for (;;) {
      site_.context.restart();
      site_.collect();
      site_.for_each_connection(&Connection::resume);
      if (is_dropped_ || (site_.is_draining && site_.busy.empty() && site_.idle.empty())) return;
      try {
        listen() ? site_.context.run() : site_.context.run_for(kRetryTime);
      } catch (const std::bad_alloc&) {
        // The next round tries again.
      }
    }
  }

  // Returns false if there was no memory for that.
  bool listen() {
    try {
      await_signal();
      await_client();
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  void await_signal() {
    if (awaits_signal_ || !is_prepared_) return;
    signals_.async_wait([this](ErrorCode, int) {
      awaits_signal_ = false;
      site_.context.stop();
      is_dropped_ = std::exchange(site_.is_draining, true);
      if (is_dropped_) return;
      ErrorCode ignored;
      acceptor_.close(ignored);
      site_.for_each_connection(&Connection::close_if_unused);
      if (!site_.busy.empty() || !site_.idle.empty())
        (*report_)("finishing the requests in hand; a second signal drops them");
    });
    awaits_signal_ = true;
  }

  void await_client() {
    if (awaits_client_ || site_.is_draining) return;
    acceptor_.async_wait(Tcp::acceptor::wait_read, [this](ErrorCode) {
      awaits_client_ = false;
      if (site_.is_draining) return;
      if (accept()) return await_client();
      pause_.expires_after(kRetryTime);
      pause_.async_wait([this](ErrorCode) {
        awaits_client_ = false;
        await_client();
      });
      awaits_client_ = true;
    });
    awaits_client_ = true;
  }

  // Takes many clients in a turn, or a health check that came after a burst of them would wait for
  // as many turns of every other connection. Returns false if there is no room for a client yet.
  bool accept() {
    for (size_t tries = 0; tries < kAcceptsInTurn; ++tries) {
      const bool is_full = site_.busy.size() + site_.idle.size() >= site_.max_connections;
      if (is_full && site_.idle.empty()) return false;
      Tcp::socket socket(site_.context);
      ErrorCode error;
      acceptor_.accept(socket, error);
      if (error == asio::error::no_descriptors) return make_room();
      if (error) return error == asio::error::would_block;
      if (is_full) make_room();
      site_.idle.push_back(std::make_shared<Connection>(site_, std::move(socket)));
      site_.idle.back()->start(std::prev(site_.idle.end()));
    }
    return true;
  }

  bool make_room() {
    if (site_.idle.empty()) return false;
    site_.idle.front()->close();
    return true;
  }

  void shut_down() {
    ErrorCode ignored;
    acceptor_.close(ignored);
    signals_.clear(ignored);
    site_.shut_down();
  }

  Site site_;
  Tcp::acceptor acceptor_{site_.context};
  asio::steady_timer pause_{site_.context};
  asio::signal_set signals_{site_.context};  // the I/O thread's once `is_prepared_`
  Tcp::endpoint address_;
  FunctionRef<void(std::string_view)>* report_ = nullptr;
  bool awaits_client_ = false;
  bool awaits_signal_ = false;
  std::atomic<bool> is_prepared_ = false;
  std::atomic<bool> is_dropped_ = false;
};

Server::Server(const Options& options) : listener_(std::make_unique<Listener>(options)) {}
Server::~Server() = default;

bool Server::is_loopback() const { return listener_->address().address().is_loopback(); }

void Server::run(Handler& handler, FunctionRef<void()> prepare,
                 FunctionRef<void(std::string_view)> report) {
  listener_->run(handler, prepare, report);
}

}  // namespace lockstep::http
