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

std::atomic<int> listening = 0;

// What a thread that listens shares with its descendants. Any thread may be looking at it at any
// time, so it is never freed. In a forked child its lock may be held, so it is left behind.
struct Family {
  std::mutex mutex;
  std::shared_ptr<FileListener> listener;
  pthread_t head = pthread_self();

  std::shared_ptr<FileListener> Get() {
    const std::scoped_lock lock(mutex);
    return listener;
  }
  std::shared_ptr<FileListener> Exchange(std::shared_ptr<FileListener> other) {
    const Unheard unheard;
    const std::scoped_lock lock(mutex);
    listening += (other ? 1 : 0) - (listener ? 1 : 0);
    return std::exchange(listener, std::move(other));
  }
  [[nodiscard]] bool headed_by_this_thread() const {
    return pthread_equal(head, pthread_self()) != 0;
  }
};

std::atomic<Family*> of_strangers = nullptr;
std::atomic<Family*> of_the_rest = nullptr;

struct Keys {
  pthread_key_t family{};
  pthread_key_t busy{};

  // A hook calls this only once there has been a listener.
  static const Keys& Get() {
    static const Keys keys = [] {
      Keys made;
      int error = pthread_key_create(&made.family, nullptr);
      if (error == 0) error = pthread_key_create(&made.busy, nullptr);
      if (error != 0) throw std::system_error(error, std::generic_category(), "pthread_key_create");
      pthread_atfork(nullptr, nullptr, [] {
        listening = 0;
        of_strangers = of_the_rest = nullptr;
        pthread_setspecific(Get().family, nullptr);
      });
      return made;
    }();
    return keys;
  }
};

Family* OwnFamily() { return static_cast<Family*>(pthread_getspecific(Keys::Get().family)); }

// Marks the thread, unless it is marked already.
bool BecomeBusy() {
  return pthread_getspecific(Keys::Get().busy) == nullptr &&
         pthread_setspecific(Keys::Get().busy, &listening) == 0;
}

void BecomeIdle() { pthread_setspecific(Keys::Get().busy, nullptr); }

struct Start {
  void* (*run)(void*);
  void* argument;
  Family* family;
};

}  // namespace

std::shared_ptr<FileListener> Listen(std::shared_ptr<FileListener> listener, bool strangers) {
  Family* own = OwnFamily();
  // A descendant that comes to listen itself starts a family of its own.
  if (own == nullptr || !own->headed_by_this_thread()) {
    own = new Family;
    pthread_setspecific(Keys::Get().family, own);
  }
  if (strangers) of_strangers = own;
  return own->Exchange(std::move(listener));
}

std::shared_ptr<FileListener> ListenToTheRest(std::shared_ptr<FileListener> listener) {
  Family* family = of_the_rest;
  if (family == nullptr) {
    auto fresh = std::make_unique<Family>();
    if (of_the_rest.compare_exchange_strong(family, fresh.get())) family = fresh.release();
  }
  return family->Exchange(std::move(listener));
}

bool AnyoneListens() { return listening.load(std::memory_order_acquire) != 0; }

CurrentListener::CurrentListener() {
  if (!AnyoneListens() || !BecomeBusy()) return;
  Family* own = OwnFamily();
  if (own == nullptr) {
    kin_ = Kin::kStranger;
  } else if (!own->headed_by_this_thread()) {
    kin_ = Kin::kDescendant;
  }
  if (Family* family = own != nullptr ? own : of_strangers.load()) listener_ = family->Get();
  // A descendant may be reading ahead for a later sample.
  if (Family* rest = of_the_rest; !listener_ && rest != nullptr && kin_ != Kin::kDescendant) {
    listener_ = rest->Get();
    kin_ = Kin::kStranger;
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

Unheard::Unheard() : marked_(BecomeBusy()) {}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has made the keys.
Unheard::~Unheard() {
  if (marked_) BecomeIdle();
}

int StartHeardThread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                     void* argument) {
  const auto is_kin = [] {
    const CurrentListener listener;
    return listener.get() != nullptr && listener.kin() != Kin::kStranger;
  };
  auto* start = is_kin() ? new (std::nothrow) Start{run, argument, OwnFamily()} : nullptr;
  if (start == nullptr) return pthread_create(thread, attributes, run, argument);
  const auto enter = [](void* given) {
    const Start own = *std::unique_ptr<Start>(static_cast<Start*>(given));
    pthread_setspecific(Keys::Get().family, own.family);
    return own.run(own.argument);
  };
  const int error = pthread_create(thread, attributes, enter, start);
  if (error != 0) delete start;
  return error;
}

}  // namespace sureload
