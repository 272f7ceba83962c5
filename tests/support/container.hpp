#pragma once

#include "tests/support/process.hpp"

namespace rfaas::test {

/// A Podman with settings and a store of its own, and an image that can run an executor.
class Container {
 public:
  /// Made on first use, for all of a program's tests. Throws if that fails.
  static const Container& shared();

  Words environment;  ///< These two are for an executor manager.
  Words flags{"--container-engine", "podman", "--container-image", "rfaas-test"};

 private:
  Container();

  TemporaryFolder folder_;
};

}  // namespace rfaas::test
