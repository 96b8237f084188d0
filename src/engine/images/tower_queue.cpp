#include "engine/images/tower_queue.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/float_mode.h"
#include "state/store/entry.h"

namespace lockstep {
namespace {

constexpr size_t kRememberedRowBytes = size_t{256} << 20;

template <class T>
bool has_arrived(const std::future<T>& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

TowerQueue::TowerQueue(Scheduler& scheduler, Jobs& jobs, bool remembers_rows,
                       std::function<void()> wake)
    : scheduler_(scheduler),
      jobs_(jobs),
      wake_(std::move(wake)),
      rows_(remembers_rows ? kRememberedRowBytes : 0) {}

// The salt is part of it, so that no tenant can learn from the time what another has sent.
Digest TowerQueue::key_of(const AwaitedTile& tile) const {
  const Job& job = *jobs_.at(tile.request);
  const Digest& hash = job.images().placed->media.ranges()[tile.range].hash;
  return sha256(std::string(hash.begin(), hash.end()) + job.request().cache_salt);
}

// A request that has just been given a tile computes it before it waits again, so requests with
// many tiles take turns.
bool TowerQueue::serve(std::span<const AwaitedTile> awaited, Archive* archive) {
  std::vector<AwaitedTile> missing;
  for (const AwaitedTile& tile : awaited) {
    if (const TowerRows* rows = rows_.find(key_of(tile))) {
      scheduler_.supply(tile, *rows);
    } else {
      missing.push_back(tile);
    }
  }
  const bool has_supplied = missing.size() < awaited.size();
  const auto is_other = [&](const AwaitedTile& tile) { return key_of(tile) != work_->key; };
  if (work_ && std::ranges::all_of(missing, is_other)) work_.reset();
  if (missing.empty()) return has_supplied;
  if (!work_) begin(missing[0], archive);
  std::erase_if(missing, is_other);

  TowerRows rows;
  try {
    if (!advance(missing[0], archive, rows)) return has_supplied;
  } catch (...) {
    jobs_.at(missing[0].request)->fail(std::current_exception());
    work_.reset();
    return true;
  }
  for (const AwaitedTile& tile : missing) {
    Job& job = *jobs_.at(tile.request);
    const ImageRange& range = job.images().placed->media.ranges()[tile.range];
    const double done = work_->pass ? work_->pass->fraction_done() : 0;
    const auto rows_done = static_cast<size_t>(done * static_cast<double>(range.rows - 1));
    job.report_progress({range.start + rows_done});
    if (rows) scheduler_.supply(tile, rows);
  }
  if (!rows) return true;
  rows_.keep(work_->key, rows, rows->size() * sizeof(float));
  work_.reset();
  return true;
}

void TowerQueue::begin(const AwaitedTile& tile, Archive* archive) {
  work_ = std::make_unique<Work>();
  work_->key = key_of(tile);
  if (archive == nullptr) return;
  const JobImages& images = jobs_.at(tile.request)->images();
  const auto promise = std::make_shared<std::promise<TowerRows>>();
  work_->fetched = promise->get_future();
  archive->fetch_rows(
      work_->key, images.placed->media.ranges()[tile.range].rows * images.tower->row_width,
      [promise](TowerRows rows) { promise->set_value(std::move(rows)); }, wake_);
}

// Returns false if it can only wait. Sets `rows` once the tile is done.
bool TowerQueue::advance(const AwaitedTile& tile, Archive* archive, TowerRows& rows) {
  if (work_->fetched.valid()) {
    if (!has_arrived(work_->fetched)) return false;
    rows = work_->fetched.get();
    return true;
  }
  Job& job = *jobs_.at(tile.request);
  const JobImages& images = job.images();
  if (!work_->pass) {
    const PlacedImages::Tile place = images.placed->tiles[tile.range];
    if (!find_pixels(tile.request, place.picture)) return false;
    const StandardFloatMode float_mode;
    images.tower->plan(work_->pass.emplace(images.tower->model), work_->tiles->at(place.index),
                       images.processor->values);
  }
  work_->pass->step();
  if (!work_->pass->is_done()) return true;
  rows = std::make_shared<std::vector<float>>(work_->pass->result());
  ++passes_;
  job.count_tower_pass();
  if (archive != nullptr) archive->keep_rows(work_->key, rows);
  return true;
}

// Decoding and resizing a large photo can take a second, so another thread does it.
bool TowerQueue::find_pixels(RequestId id, size_t picture) {
  if (const auto found = pictures_.find(id);
      found != pictures_.end() && found->second.picture == picture) {
    work_->tiles = found->second.tiles;
    return true;
  }
  if (!work_->cut.valid()) {
    const auto task =
        std::make_shared<std::packaged_task<Tiles()>>([images = jobs_.at(id)->images(), picture] {
          const StandardFloatMode float_mode;
          const auto& [given, layout] = images.placed->pictures[picture];
          const Image& image = given.image;
          return std::make_shared<std::vector<Pixels>>(
              images.processor->cut({{image.width(), image.height()}, image.pixels()}, layout));
        });
    work_->cut = task->get_future();
    if (!cutting_) cutting_.emplace();
    // It replaces any earlier one that has not begun, which nobody waits for now. If waking runs
    // out of memory, the queue calls this again.
    cutting_->add(0, [task, wake = wake_, has_run = std::make_shared<bool>()] {
      if (!std::exchange(*has_run, true)) (*task)();
      wake();
    });
  }
  if (!has_arrived(work_->cut)) return false;
  work_->tiles = work_->cut.get();
  pictures_[id] = {picture, work_->tiles};
  return true;
}

void TowerQueue::forget(RequestId id) {
  pictures_.erase(id);
  if (scheduler_.running() == 0) work_.reset();
}

void TowerQueue::clear() {
  pictures_.clear();
  work_.reset();
}

}  // namespace lockstep
