#include "backends/cuda/graphs.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <utility>

namespace anymetal::cuda {
namespace {

constexpr size_t kFewestNodes = 8;
constexpr size_t kMostNodes = 16384;  // in all graphs, at about 2 KB each
constexpr size_t kMostOfOneShape = 8;
constexpr size_t kMostBranches = 8;  // the driver's default number of hardware queues
// A graph goes if it has not served for this many launches. Until then no other takes its room, or
// a program with more launches than fit would spend its time on building graphs.
constexpr uint64_t kIdleLaunches = 4 * kMostNodes;

constexpr const char* kAction = "make a graph";

uint64_t hashOfShape(const std::vector<Launch>& launches) {
  constexpr uint64_t kMultiplier = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  for (const Launch& launch : launches) {
    hash = (hash ^ hash >> 32) * kMultiplier + reinterpret_cast<uintptr_t>(launch.function) +
           launch.isConcurrent;
  }
  return hash;
}

// Where a dispatch leaves its note, and under which number, is all that tells it from an equal one.
bool haveSameArguments(const Launch& one, const Launch& other) {
  const auto same = [&](size_t begin, size_t end) {
    const auto* first = reinterpret_cast<const std::byte*>(&one.arguments);
    const auto* second = reinterpret_cast<const std::byte*>(&other.arguments);
    return std::memcmp(first + begin, second + begin, end - begin) == 0;
  };
  constexpr size_t kBounds = offsetof(abi::Arguments, bounds);
  return one.grid == other.grid && one.block == other.block &&
         one.sharedBytes == other.sharedBytes &&
         one.arguments.bounds.arrays == other.arguments.bounds.arrays &&
         same(0, kBounds + offsetof(abi::Bounds, claim)) &&
         same(kBounds + offsetof(abi::Bounds, code), kBounds + sizeof(abi::Bounds));
}

KernelNode nodeOf(const Launch& launch, void** parameters) {
  const auto& [x, y, z] = launch.grid;
  const auto& [width, height, depth] = launch.block;
  return {launch.function, x, y, z, width, height, depth, launch.sharedBytes, parameters, nullptr};
}

}  // namespace

class Graphs::Instance {
 public:
  explicit Instance(const std::vector<Launch>& launches) : launches_(launches) {}
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  // The driver lets a graph that is running end first.
  ~Instance() {
    if (executable_) driver().graphExecDestroy(executable_);
    if (graph_) driver().graphDestroy(graph_);
  }

  void build() {
    const Driver& api = driver();
    check(api.graphCreate(&graph_, 0), kAction);
    nodes_.resize(launches_.size());
    size_t before = 0;  // the first launch after the barrier before the last
    size_t first = 0;   // the first after the last barrier
    for (size_t i = 0; i < launches_.size(); ++i) {
      if (!launches_[i].isConcurrent) before = std::exchange(first, i);
      // A node starts a branch after the ends of all earlier ones, or else continues one.
      const bool starts = i - first < kMostBranches;
      const size_t count = starts ? std::min(first - before, kMostBranches) : 1;
      const GraphNode* earlier = &nodes_[starts ? first - count : i - kMostBranches];
      std::array<void*, 2> parameters = parametersOf(launches_[i].arguments);
      const KernelNode node = nodeOf(launches_[i], parameters.data());
      check(api.graphAddKernelNode(&nodes_[i], graph_, count ? earlier : nullptr, count, &node),
            kAction);
    }
    check(api.graphInstantiate(&executable_, graph_, 0), kAction);
  }

  size_t size() const { return launches_.size(); }

  bool hasShapeOf(const std::vector<Launch>& launches) const {
    return std::equal(launches_.begin(), launches_.end(), launches.begin(), launches.end(),
                      [](const Launch& one, const Launch& other) {
                        return one.function == other.function &&
                               one.isConcurrent == other.isConcurrent;
                      });
  }

  // It stops counting at `most`.
  size_t countDifferences(const std::vector<Launch>& launches, size_t most) const {
    size_t count = 0;
    for (size_t i = 0; i < launches.size() && count < most; ++i) {
      count += !haveSameArguments(launches_[i], launches[i]);
    }
    return count;
  }

  // What has been launched already keeps its arguments.
  void update(const std::vector<Launch>& launches) {
    for (size_t i = 0; i < launches.size(); ++i) {
      if (haveSameArguments(launches_[i], launches[i])) continue;
      Launch changed = launches[i];
      // A new place for its note might be that of a node which is not updated.
      changed.arguments.bounds.claim = launches_[i].arguments.bounds.claim;
      changed.arguments.bounds.note = launches_[i].arguments.bounds.note;
      std::array<void*, 2> parameters = parametersOf(changed.arguments);
      const KernelNode node = nodeOf(changed, parameters.data());
      check(driver().graphUpdateKernelNode(executable_, nodes_[i], &node), kAction);
      launches_[i] = changed;
    }
  }

  GraphExec executable() const { return executable_; }

  uint64_t lastUse = 0;

 private:
  std::vector<Launch> launches_;  // as the executable has them
  std::vector<GraphNode> nodes_;
  Graph graph_ = nullptr;  // the nodes belong to it
  GraphExec executable_ = nullptr;
};

Graphs::Graphs() = default;
Graphs::~Graphs() = default;

bool Graphs::launch(const std::vector<Launch>& launches, Stream stream) {
  if (launches.size() < kFewestNodes) return false;
  const OutsideCapture outside;
  clock_ += launches.size();
  if (clock_ - lastDrop_ > kIdleLaunches) dropIdle();
  const auto [entry, isNew] = shapes_.try_emplace(hashOfShape(launches));
  Shape& shape = entry->second;
  if (isNew || shape.isRefused) return false;
  Instance* instance = nullptr;
  try {
    instance = choose(shape, launches);
  } catch (const DriverError&) {
    shape.isRefused = true;  // if a launch is at fault, it fails again alone, under its own name
  }
  if (!instance) return false;
  instance->lastUse = clock_;
  check(driver().graphLaunch(instance->executable(), stream), "launch the kernel");
  return true;
}

// The nearest one, updated. But sequences of one shape may take turns, as the layers of a network
// do, so one that is unlike all gets a graph of its own while there is room.
Graphs::Instance* Graphs::choose(Shape& shape, const std::vector<Launch>& launches) {
  Instance* nearest = nullptr;
  size_t fewest = launches.size() + 1;
  for (const std::unique_ptr<Instance>& instance : shape.instances) {
    if (!instance->hasShapeOf(launches)) continue;
    const size_t differences = instance->countDifferences(launches, fewest);
    if (differences == 0) return instance.get();
    if (differences < fewest) {
      nearest = instance.get();
      fewest = differences;
    }
  }
  const bool hasRoom =
      shape.instances.size() < kMostOfOneShape && nodes_ + launches.size() <= kMostNodes;
  if (hasRoom && 2 * fewest > launches.size()) {
    auto made = std::make_unique<Instance>(launches);
    made->build();
    nodes_ += launches.size();
    return shape.instances.emplace_back(std::move(made)).get();
  }
  if (nearest) nearest->update(launches);
  return nearest;
}

void Graphs::dropIdle() {
  for (auto entry = shapes_.begin(); entry != shapes_.end();) {
    std::vector<std::unique_ptr<Instance>>& instances = entry->second.instances;
    for (std::unique_ptr<Instance>& instance : instances) {
      if (instance->lastUse > lastDrop_) continue;
      nodes_ -= instance->size();
      instance.reset();
    }
    instances.erase(std::remove(instances.begin(), instances.end(), nullptr), instances.end());
    entry = instances.empty() ? shapes_.erase(entry) : std::next(entry);
  }
  lastDrop_ = clock_;
}

}  // namespace anymetal::cuda
