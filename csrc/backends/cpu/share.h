// One thread's part of a task: a range of its pieces. The thread takes them from the front, and one
// that has run out takes from the back. So threads seldom touch the same cache line, and in
// dispatches of one shape each gets the same threadgroups, whose data its caches may still hold.
//
// A share is one word, which also has the number of its offer. Where that is an earlier one, the
// share is still whole. So the thread that makes an offer need not write to any share.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace anymetal::cpu {

inline constexpr uint32_t kMostPieces = UINT16_MAX;

struct Pieces {
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t count() const { return end - begin; }
};

struct alignas(8) Offer {
  uint32_t number = 0;  // below kOffers. No offer has 0
  uint16_t workers = 0;
  uint16_t pieces = 0;
};

inline constexpr uint32_t kOffers = 1U << 31;

class Share {
 public:
  // Nobody else looks at it.
  void reset() { state_.store({}, kRelaxed); }

  // For its own thread, which then has to leave. False if its share has all been taken, and the
  // task may then have ended.
  bool join(const std::atomic<Offer>& offered, unsigned worker) {
    // In this order, the exchange fails if the offer has ended meanwhile.
    State seen = state_.load(std::memory_order_acquire);
    while (true) {
      const Offer offer = offered.load(std::memory_order_acquire);
      const Pieces left = worker < offer.workers ? seen.left(offer, worker) : Pieces{};
      if (left.count() == 0) return false;
      if (state_.compare_exchange_weak(seen, State::of(offer, left, true))) return true;
    }
  }

  void leave() {
    State seen = state_.load(kRelaxed);
    while (!state_.compare_exchange_weak(seen, {seen.tag & ~kWorking, seen.begin, seen.end}))
      continue;
  }

  // A quarter of what is left: long chunks stream memory well, and short ones even out the end.
  Pieces takeFront(Offer offer, unsigned worker, uint32_t few) {
    return take(offer, worker, [&](Pieces left, bool) {
      return Pieces{left.begin,
                    left.begin + std::min(left.count(), std::max({few, 1U, left.count() / 4}))};
    });
  }

  // Half of it. A `few` are left to a thread that is at work, as it will be done with them sooner.
  Pieces takeBack(Offer offer, unsigned worker, uint32_t few) {
    return take(offer, worker, [&](Pieces left, bool isWorking) {
      const uint32_t count = left.count() > few ? (left.count() + 1) / 2
                             : isWorking        ? 0
                                                : left.count();
      return Pieces{left.end - count, left.end};
    });
  }

  // For its own thread, when it is empty.
  void refill(Offer offer, Pieces pieces) {
    state_.store(State::of(offer, pieces, true), kRelaxed);
  }

  enum class Progress : uint8_t { kDone, kWorking, kLeftOver };

  // Once it is done it stays so, since its thread cannot join again.
  Progress progress(Offer offer, unsigned worker) const {
    const State seen = state_.load();
    if (seen.tag & kWorking) return Progress::kWorking;
    return seen.left(offer, worker).count() > 0 ? Progress::kLeftOver : Progress::kDone;
  }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;
  static constexpr uint32_t kWorking = kOffers;

  struct alignas(8) State {
    uint32_t tag;  // the offer's number, and kWorking
    uint16_t begin;
    uint16_t end;

    static State of(Offer offer, Pieces left, bool isWorking) {
      return {offer.number | (isWorking ? kWorking : 0), static_cast<uint16_t>(left.begin),
              static_cast<uint16_t>(left.end)};
    }

    Pieces left(Offer offer, unsigned worker) const {
      if ((tag & ~kWorking) == offer.number) return {begin, end};
      return {offer.pieces * worker / offer.workers, offer.pieces * (worker + 1) / offer.workers};
    }
  };

  template <typename Choose>
  Pieces take(Offer offer, unsigned worker, const Choose& choose) {
    State seen = state_.load(kRelaxed);
    while (true) {
      const bool isWorking = (seen.tag & kWorking) != 0;
      const Pieces left = seen.left(offer, worker);
      const Pieces taken = choose(left, isWorking);
      if (taken.count() == 0) return {};
      const Pieces rest =
          taken.begin == left.begin ? Pieces{taken.end, left.end} : Pieces{left.begin, taken.begin};
      if (state_.compare_exchange_weak(seen, State::of(offer, rest, isWorking))) return taken;
    }
  }

  std::atomic<State> state_{State{}};
};

}  // namespace anymetal::cpu
