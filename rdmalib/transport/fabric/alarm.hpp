#pragma once

#include "rdmalib/transport/socket/wake_set.hpp"

namespace rdmalib::fabric {

/// All that can wake a sleeping connection, behind one descriptor: the provider, the side channel,
/// a bell for what another call has taken in, and a timer for what nothing announces.
class Alarm {
 public:
  explicit Alarm(int socket);

  /// Lets the provider wake it too.
  void add(int descriptor);

  [[nodiscard]] int descriptor() const { return set_.get(); }

  /// Clears the last wake-up.
  void arm(bool output_pending);

  /// The sleeper has woken by itself.
  void disarm() { armed_ = false; }

  /// Something has happened. Wakes whoever armed, and makes the next naps short.
  void note_activity() {
    was_active_ = true;
    if (armed_) ring_bell();
  }

  /// Sets the timer, for longer the longer nothing has happened.
  void nap();

 private:
  void ring_bell();
  void set_timer(base::Clock::duration wait);

  bool armed_ = false;
  bool was_active_ = true;
  bool rung_ = false;
  bool timing_ = false;
  base::Clock::time_point quiet_since_;
  int socket_;
  base::Descriptor bell_;
  base::Descriptor timer_;
  base::Descriptor set_;
  SocketWatch watch_;
};

}  // namespace rdmalib::fabric
