// Gets the rows of the tiles that requests are waiting for: from memory, from a store, or else from
// the tower, one short step at a time. A tile whose state is cached is never waited for.
#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "engine/archive/archive.h"
#include "engine/images/recent_values.h"
#include "engine/requests/intake.h"

namespace lockstep {

// It runs on the engine's thread.
class TowerQueue {
 public:
  // `wake` may be called from any thread, when there is more to do.
  TowerQueue(Scheduler& scheduler, Jobs& jobs, bool remembers_rows, std::function<void()> wake);

  // Does at most one step of the tower's work. Returns false if it could only wait. A failure ends
  // the request that needed the tile, and no other. `archive` may be null.
  bool serve(std::span<const AwaitedTile> awaited, Archive* archive);
  // For a request that has ended.
  void forget(RequestId id);
  void clear();

  // How many tiles have been through the whole tower.
  [[nodiscard]] size_t passes() const { return passes_; }

 private:
  using Tiles = std::shared_ptr<const std::vector<Pixels>>;

  // The one tile that is being worked on. It is looked for in the stores, then its picture is cut
  // on another thread, and then it passes through the tower.
  struct Work {
    Digest key;
    std::future<TowerRows> fetched;
    std::future<Tiles> cut;
    Tiles tiles;
    std::optional<TowerPass> pass;
  };
  // The picture that a request has reached, so that it is decoded once for all of its tiles.
  struct CutPicture {
    size_t picture;
    Tiles tiles;
  };

  [[nodiscard]] Digest key_of(const AwaitedTile& tile) const;
  void begin(const AwaitedTile& tile, Archive* archive);
  bool advance(const AwaitedTile& tile, Archive* archive, TowerRows& rows);
  bool find_pixels(RequestId id, size_t picture);

  Scheduler& scheduler_;
  Jobs& jobs_;
  std::function<void()> wake_;
  // State can be reused only after the same prefix, and these serve a picture wherever it comes.
  RecentValues<TowerRows> rows_;
  std::map<RequestId, CutPicture> pictures_;
  std::unique_ptr<Work> work_;
  size_t passes_ = 0;
  std::optional<TaskQueue> cutting_;  // whose thread starts with the first picture
};

}  // namespace lockstep
