#pragma once

#include <list>
#include <vector>

#include "python/native/message.hpp"

namespace rfaas::python {

/// Lets a worker's function use the arrays of a request or a Ref where they lie, in shared memory.
///
/// The function may write to a request's, and may keep any after the call, when that memory is
/// reused. So it gets a second mapping of the pages, which is replaced by a private copy at the
/// same address if the function has kept any part of it.
class Borrower {
 public:
  /// Has no owner if the message is not in shared memory that allows this. A writable one must have
  /// its pages to itself.
  IncomingMessage::Place borrow(const IncomingMessage& message, bool writable);

  /// Before the reply, once the worker has dropped its own references to the arguments.
  void give_back();

 private:
  class Pages;

  std::vector<std::shared_ptr<Pages>> borrowed_;

  // The latest comes first. They are kept because mapping pages takes as long as copying them.
  std::list<std::shared_ptr<Pages>> idle_;
};

}  // namespace rfaas::python
