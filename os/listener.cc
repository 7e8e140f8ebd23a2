#include "os/listener.h"

#include <atomic>
#include <cerrno>
#include <mutex>
#include <new>
#include <system_error>
#include <utility>

// Hooks may run within malloc or a signal handler, where a library's thread_local may not be
// touched for the first time. So this uses pthread keys.

namespace sureload {
namespace {

// What a thread that loads samples shares with the threads that it starts.
struct Family {
  std::mutex mutex;
  std::shared_ptr<FileListener> listener;
};
using Member = std::shared_ptr<Family>;

std::atomic<int> listening = 0;
std::atomic<Family*> everyone = nullptr;

struct Keys {
  pthread_key_t member{};
  pthread_key_t busy{};

  // Only called once there has been a listener.
  static const Keys& Get() {
    static const Keys keys = [] {
      Keys made;
      int error =
          pthread_key_create(&made.member, [](void* own) { delete static_cast<Member*>(own); });
      if (error == 0) error = pthread_key_create(&made.busy, nullptr);
      if (error != 0) throw std::system_error(error, std::generic_category(), "pthread_key_create");
      // The family's lock may be held by a thread that did not come along, so it is left behind.
      pthread_atfork(nullptr, nullptr, [] {
        listening = 0;
        everyone = nullptr;
        pthread_setspecific(Get().member, nullptr);
      });
      return made;
    }();
    return keys;
  }
};

Member* OwnMember() { return static_cast<Member*>(pthread_getspecific(Keys::Get().member)); }

// Marks the thread, unless it is marked already.
bool BecomeBusy() {
  return pthread_getspecific(Keys::Get().busy) == nullptr &&
         pthread_setspecific(Keys::Get().busy, &listening) == 0;
}

void BecomeIdle() { pthread_setspecific(Keys::Get().busy, nullptr); }

struct Start {
  void* (*run)(void*);
  void* argument;
  Member family;
};

}  // namespace

std::shared_ptr<FileListener> Listen(std::shared_ptr<FileListener> listener, bool all_threads) {
  // A member that comes to load samples itself starts a family of its own.
  thread_local Family* headed = nullptr;
  Member* own = OwnMember();
  if (own == nullptr || own->get() != headed) {
    delete std::exchange(own, new Member(std::make_shared<Family>()));
    pthread_setspecific(Keys::Get().member, own);
    headed = own->get();
  }
  // Any thread may be looking at that family at any time, so it is never freed.
  if (all_threads && everyone != headed) everyone = (new Member(*own))->get();
  const bool marked = BecomeBusy();
  {
    const std::scoped_lock lock(headed->mutex);
    listening += (listener ? 1 : 0) - (headed->listener ? 1 : 0);
    std::swap(headed->listener, listener);
  }
  if (marked) BecomeIdle();
  return listener;
}

CurrentListener::CurrentListener() {
  if (listening.load(std::memory_order_acquire) == 0) return;
  const Member* own = OwnMember();
  Family* family = own != nullptr ? own->get() : everyone.load();
  if (family == nullptr || !BecomeBusy()) return;
  {
    const std::scoped_lock lock(family->mutex);
    listener_ = family->listener;
  }
  if (!listener_) BecomeIdle();
}

// NOLINTNEXTLINE(bugprone-exception-escape): with a listener, the keys exist.
CurrentListener::~CurrentListener() {
  if (!listener_) return;
  const int error = errno;
  listener_.reset();
  BecomeIdle();
  errno = error;
}

int StartHeardThread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                     void* argument) {
  const bool heard = CurrentListener().get() != nullptr && OwnMember() != nullptr;
  auto* start = heard ? new (std::nothrow) Start{run, argument, *OwnMember()} : nullptr;
  if (start == nullptr) return pthread_create(thread, attributes, run, argument);
  const auto enter = [](void* given) {
    Start own = std::move(*std::unique_ptr<Start>(static_cast<Start*>(given)));
    pthread_setspecific(Keys::Get().member, new (std::nothrow) Member(std::move(own.family)));
    return own.run(own.argument);
  };
  const int error = pthread_create(thread, attributes, enter, start);
  if (error != 0) delete start;
  return error;
}

}  // namespace sureload
