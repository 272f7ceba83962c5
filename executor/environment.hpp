#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/wire/executor_messages.hpp"

/// The folder and the variables that a lease asks for. Both functions throw Error.
namespace rfaas::executor {

/// Changes to this process's environment. A name with no value is to be unset.
using Variables = std::map<std::string, std::optional<std::string>>;

/// Enters the lease's working folder, or else links its data into the scratch folder.
void enter_working_folder(const wire::Load& order);

/// Those in which the lease differs from this process.
Variables variables_to_change(const wire::Application& application);

/// Empty if it is not set.
std::optional<std::string> variable(const std::string& name);

}  // namespace rfaas::executor
