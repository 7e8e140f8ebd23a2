#include "os/listener.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <new>
#include <system_error>
#include <utility>
#include <vector>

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
  Family* next = nullptr;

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

// A list of those that Listen has made.
std::atomic<Family*> families = nullptr;
std::atomic<Family*> of_the_rest = nullptr;

// It is left behind as a Family is.
struct WriteListeners {
  std::mutex mutex;
  std::vector<std::weak_ptr<WriteListener>> all;
};
std::atomic<WriteListeners*> write_listeners = nullptr;
std::atomic<bool> any_write_listener = false;

template <typename T>
T& MadeOnce(std::atomic<T*>& place) {
  T* known = place;
  if (known != nullptr) return *known;
  auto fresh = std::make_unique<T>();
  return place.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
}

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
        families = of_the_rest = nullptr;
        write_listeners = nullptr;
        any_write_listener = false;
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

std::shared_ptr<FileListener> Listen(std::shared_ptr<FileListener> listener) {
  Family* own = OwnFamily();
  // A descendant that comes to listen itself starts a family of its own.
  if (own == nullptr || !own->headed_by_this_thread()) {
    own = new Family;
    own->next = families;
    while (!families.compare_exchange_weak(own->next, own)) continue;
    pthread_setspecific(Keys::Get().family, own);
  }
  return own->Exchange(std::move(listener));
}

std::shared_ptr<FileListener> ListenToTheRest(std::shared_ptr<FileListener> listener) {
  return MadeOnce(of_the_rest).Exchange(std::move(listener));
}

void ListenToWrites(std::weak_ptr<WriteListener> listener) {
  const Unheard unheard;
  WriteListeners& listeners = MadeOnce(write_listeners);
  const std::scoped_lock lock(listeners.mutex);
  listeners.all.push_back(std::move(listener));
  any_write_listener = true;
}

bool AnyoneListensToWrites() { return any_write_listener; }

void TellOfWrite(int descriptor, const FileStatus& status, ByteRange range) {
  if (pthread_getspecific(Keys::Get().busy) != nullptr) return;
  const CurrentListener reads;
  const Unheard unheard;
  WriteListeners& listeners = MadeOnce(write_listeners);
  std::unique_lock lock(listeners.mutex);
  std::erase_if(listeners.all, [](const auto& each) { return each.expired(); });
  any_write_listener = !listeners.all.empty();
  const std::vector<std::weak_ptr<WriteListener>> all = listeners.all;
  lock.unlock();
  const bool by_sample = reads.get() != nullptr && reads.get()->hears_a_sample();
  for (const auto& each : all) {
    if (const auto listener = each.lock())
      listener->NoteWrite(descriptor, status, range, by_sample);
  }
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
  if (own != nullptr) listener_ = own->Get();
  // A descendant may be reading ahead for a later sample, so it is never one of the rest.
  const bool may_be_of_the_rest = kin_ != Kin::kDescendant;
  if (!listener_ && kin_ != Kin::kSelf && families != nullptr && syscall(SYS_gettid) != getpid()) {
    for (Family* other = families; other != nullptr && !listener_; other = other->next)
      listener_ = other->Get();
    kin_ = Kin::kStranger;
  }
  if (Family* rest = of_the_rest; !listener_ && rest != nullptr && may_be_of_the_rest) {
    listener_ = rest->Get();
    kin_ = Kin::kStranger;
  }
  if (!listener_) BecomeIdle();
}

template <typename File>
void CurrentListener::PreferVerifier(int descriptor, const File& file) {
  if (!listener_ || kin_ == Kin::kSelf || listening < 2 || syscall(SYS_gettid) == getpid()) return;
  const int error = errno;
  for (Family* other = listener_->Verifies(descriptor, file) ? nullptr : families.load();
       other != nullptr; other = other->next) {
    if (auto found = other->Get(); found && found->Verifies(descriptor, file)) {
      listener_ = std::move(found);
      kin_ = Kin::kStranger;
      break;
    }
  }
  errno = error;
}

CurrentListener::CurrentListener(int descriptor, const FileStatus& status) : CurrentListener() {
  PreferVerifier(descriptor, status);
}

CurrentListener::CurrentListener(int directory, const char* path) : CurrentListener() {
  if (path != nullptr) PreferVerifier(directory, path);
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
