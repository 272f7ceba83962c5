#pragma once

#include <span>

#include "common/reports/table.hpp"
#include "common/wire/cluster_messages.hpp"

/// The columns that the HTTP API and the commands have in common.
namespace rfaas::reports {

Table node_table(std::span<const wire::NodeRow> rows);
Table lease_table(std::span<const wire::LeaseRow> rows);
Table usage_table(std::span<const wire::UsageRow> rows, bool by_tenant);

/// What each is doing at the moment.
Table node_activity_table(std::span<const wire::NodeRow> rows);
Table lease_activity_table(std::span<const wire::LeaseRow> rows);

/// "2026-01-31T12:00:00Z".
std::string format_time(wire::Timestamp time);

/// Reads that, "2026-01-31 12:00" or "2026-01-31", in UTC. Throws Error with InvalidArgument.
wire::Timestamp parse_time(const std::string& text);

}  // namespace rfaas::reports
