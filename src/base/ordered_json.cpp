// JSON whose objects keep their keys' order. The library's own parser searches an object for each
// key that it adds, which takes quadratic time.
#include <nlohmann/json.hpp>

#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace lockstep {
namespace {

class OrderedBuilder {
 public:
  explicit OrderedBuilder(std::string_view text) : text_(text) {}

  OrderedJson take() { return std::move(values_.back()); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string&) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool key(std::string& name) { return string(name); }
  static bool binary(OrderedJson::binary_t&) { return false; }
  bool start_object(size_t) { return open(); }
  bool start_array(size_t) { return open(); }

  bool end_array() { return add(close()); }

  // Of keys that are alike, the first gives the place and the last the value.
  bool end_object() {
    OrderedJson::array_t items = close();
    OrderedJson::object_t members;
    members.reserve(items.size() / 2);
    std::unordered_map<std::string_view, OrderedJson*> places;
    for (size_t i = 0; i < items.size(); i += 2) {
      const auto& name = items[i].get_ref<const std::string&>();
      OrderedJson*& place = places[name];
      if (place == nullptr) place = &members.emplace_back(name, nullptr).second;
      *place = std::move(items[i + 1]);
    }
    return add(std::move(members));
  }

  bool parse_error(size_t, const std::string&, const OrderedJson::exception&) {
    parse_json(text_);  // raises, with the place
    return false;
  }

 private:
  bool add(OrderedJson value) {
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    starts_.push_back(values_.size());
    return true;
  }

  OrderedJson::array_t close() {
    const auto first = values_.begin() + static_cast<ptrdiff_t>(starts_.back());
    starts_.pop_back();
    OrderedJson::array_t items(std::make_move_iterator(first),
                               std::make_move_iterator(values_.end()));
    values_.erase(first, values_.end());
    return items;
  }

  std::string_view text_;
  std::vector<OrderedJson> values_;  // of every open list and object; a key is a value here
  std::vector<size_t> starts_;
};

}  // namespace

OrderedJson parse_ordered_json(std::string_view text) {
  check_json_depth(text);
  OrderedBuilder builder(text);
  LOCKSTEP_CHECK(OrderedJson::sax_parse(text.data(), text.data() + text.size(), &builder));
  return builder.take();
}

std::string json_text(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace lockstep
