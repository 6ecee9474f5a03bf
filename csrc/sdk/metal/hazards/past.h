// Which encoders are known to have ended, at some point of a program.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <cstdint>

namespace anymetal::sdk {

// Encoders are numbered from 1 as they run. Only the latest are told apart, and all that came
// before those count as ended.
class Past {
 public:
  static constexpr size_t kWindow = 1024;

  bool has(uint64_t encoder) const {
    return encoder <= newest_ && (newest_ - encoder >= kWindow || ended_[newest_ - encoder]);
  }

  void add(uint64_t encoder) {
    Past one;
    one.newest_ = encoder;
    one.ended_[0] = true;
    add(one);
  }

  void add(const Past& other) {
    const uint64_t newest = std::max(newest_, other.newest_);
    ended_ = ended_ << (newest - newest_) | other.ended_ << (newest - other.newest_);
    newest_ = newest;
  }

 private:
  uint64_t newest_ = 0;
  std::bitset<kWindow> ended_;  // from the newest on
};

}  // namespace anymetal::sdk
