// A unary gRPC call that echoes its bytes, as a peer for scripts/bench. It spares gRPC what it can:
// there is no TLS and no protobuf, and each end drives its completion queue on a single thread.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include "benchmarks/support/ping_pong.hpp"

namespace rfaas::bench {
namespace {

constexpr const char* name = "grpc_peer";
constexpr int no_limit = -1;

/// Waits for the one operation that is under way, and says whether it succeeded.
bool finished(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool succeeded = false;
  return queue.Next(&tag, &succeeded) && succeeded;
}

[[noreturn]] void serve(const PingPong& flags) {
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(settings::to_string(*flags.serve), grpc::InsecureServerCredentials(),
                           &port);
  builder.SetMaxReceiveMessageSize(no_limit).RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  if (!server) throw std::runtime_error("cannot listen at " + settings::to_string(*flags.serve));
  flags.announce(static_cast<std::uint16_t>(port));
  while (true) {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter call(&context);
    grpc::ByteBuffer message;
    service.RequestCall(&context, &call, queue.get(), queue.get(), &call);
    if (!finished(*queue)) continue;
    call.Read(&message, &call);
    if (!finished(*queue)) continue;
    call.WriteAndFinish(message, {}, grpc::Status::OK, &call);
    finished(*queue);
  }
}

Times time_calls(const PingPong& flags) {
  grpc::ChannelArguments channel;
  channel.SetMaxReceiveMessageSize(no_limit);
  channel.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(grpc::CreateCustomChannel(settings::to_string(flags.server_address()),
                                                   grpc::InsecureChannelCredentials(), channel));
  grpc::CompletionQueue queue;
  const std::string method = "/rfaas.Peer/Echo";
  std::vector<std::byte> request(flags.size);
  grpc::Slice answer;
  return flags.time(request, [&] {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(10));
    const grpc::Slice bytes(request.data(), request.size(), grpc::Slice::STATIC_SLICE);
    const auto call = stub.PrepareUnaryCall(&context, method, grpc::ByteBuffer(&bytes, 1), &queue);
    grpc::ByteBuffer reply;
    grpc::Status status;
    call->StartCall();
    call->Finish(&reply, &status, &reply);
    if (!finished(queue) || !status.ok()) {
      throw std::runtime_error("the call failed: " + status.error_message());
    }
    // Like any caller, it needs the result in one piece.
    if (!reply.TrySingleSlice(&answer).ok() && !reply.DumpToSingleSlice(&answer).ok()) {
      PingPong::throw_wrong_answer();
    }
    if (answer.size() != request.size()) PingPong::throw_wrong_answer();
    return std::as_bytes(std::span(answer.begin(), answer.size()));
  });
}

int run(program::Words words) {
  program::CommandLine command_line(name, "Times unary gRPC calls that echo their bytes.");
  const PingPong flags(PingPong::add_flags(command_line).parse(words));
  if (flags.serve) serve(flags);
  flags.report(time_calls(flags));
  return 0;
}

}  // namespace
}  // namespace rfaas::bench

int main(int argc, char** argv) {
  return rfaas::program::run_main(rfaas::bench::name, argc, argv, rfaas::bench::run);
}
