#include "os/rebinder.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <span>
#include <system_error>
#include <utility>

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as integers.

namespace sureload {
namespace {

#if defined(__x86_64__)
constexpr std::int64_t kCallSlot = R_X86_64_JUMP_SLOT;
constexpr std::int64_t kAddressSlot = R_X86_64_GLOB_DAT;
constexpr std::int64_t kVariable = R_X86_64_64;
#elif defined(__aarch64__)
constexpr std::int64_t kCallSlot = R_AARCH64_JUMP_SLOT;
constexpr std::int64_t kAddressSlot = R_AARCH64_GLOB_DAT;
constexpr std::int64_t kVariable = R_AARCH64_ABS64;
#else
constexpr std::int64_t kCallSlot = -1;
constexpr std::int64_t kAddressSlot = -1;
constexpr std::int64_t kVariable = -1;
#endif

// `visit` returns whether to go on. No library can be unloaded meanwhile.
template <typename Visit>
void ForEachLibrary(Visit visit) {
  dl_iterate_phdr([](dl_phdr_info* library, std::size_t,
                     void* data) { return (*static_cast<Visit*>(data))(*library) ? 0 : 1; },
                  &visit);
}

class Library {
 public:
  explicit Library(const dl_phdr_info& info)
      : base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {
    for (const auto& segment : segments_) {
      if (segment.p_type != PT_DYNAMIC) continue;
      for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr);
           entry->d_tag != DT_NULL; ++entry)
        dynamic_[entry->d_tag] = entry->d_un.d_val;
    }
  }

  [[nodiscard]] bool Holds(std::uintptr_t address) const {
    return SegmentAt(PT_LOAD, address) != nullptr;
  }

  // Calls `visit` with each imported symbol, the place of its address, and whether that is a
  // variable.
  template <typename Visit>
  void ForEachImport(Visit visit) {
    const auto* symbols = Table<ElfW(Sym)>(DT_SYMTAB);
    const auto* names = Table<char>(DT_STRTAB);
    const auto scan = [&](std::int64_t table, std::int64_t size, std::size_t first) {
      const auto* entries = Table<ElfW(Rela)>(table);
      for (std::size_t i = first; entries != nullptr && i < dynamic_[size] / sizeof *entries; ++i) {
        const std::int64_t type = ELF64_R_TYPE(entries[i].r_info);
        if (type != kCallSlot && type != kAddressSlot && type != kVariable) continue;
        const auto& symbol = symbols[ELF64_R_SYM(entries[i].r_info)];
        if (symbol.st_shndx == SHN_UNDEF)
          visit(names + symbol.st_name, base_ + entries[i].r_offset, type == kVariable);
      }
    };
    // The relative ones come first, and may be millions.
    scan(DT_RELA, DT_RELASZ, dynamic_[DT_RELACOUNT]);
    scan(DT_JMPREL, DT_PLTRELSZ, 0);
  }

  // Returns false with errno set.
  bool Write(std::uintptr_t slot, void* value) const {
    const std::atomic_ref place(*reinterpret_cast<void**>(slot));
    // A weak symbol that is absent must stay so.
    if (place.load() == value || place.load() == nullptr) return true;
    const auto page_size = static_cast<std::uintptr_t>(getpagesize());
    auto* page = reinterpret_cast<void*>(slot / page_size * page_size);
    // The linker seals only the pages that this segment covers to their end.
    const auto* relro = SegmentAt(PT_GNU_RELRO, slot);
    const bool sealed = relro != nullptr &&
                        slot / page_size < (base_ + relro->p_vaddr + relro->p_memsz) / page_size;
    const auto* segment = SegmentAt(PT_LOAD, slot);
    if (segment == nullptr || (segment->p_flags & PF_W) == 0) {
      errno = EROFS;
      return false;
    }
    if (sealed && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return false;
    place.store(value);
    return !sealed || mprotect(page, page_size, PROT_READ) == 0;
  }

 private:
  [[nodiscard]] const ElfW(Phdr) * SegmentAt(std::uint32_t type, std::uintptr_t address) const {
    const auto found = std::ranges::find_if(segments_, [&](const auto& segment) {
      return segment.p_type == type && address - base_ - segment.p_vaddr < segment.p_memsz;
    });
    return found == segments_.end() ? nullptr : &*found;
  }

  // The linker has added the base to these, unless the section is read-only.
  template <typename T>
  const T* Table(std::int64_t tag) {
    const std::uintptr_t address = dynamic_[tag];
    if (address == 0) return nullptr;
    return reinterpret_cast<const T*>(Holds(address) ? address : base_ + address);
  }

  std::uintptr_t base_;
  std::span<const ElfW(Phdr)> segments_;
  std::map<std::int64_t, std::uintptr_t> dynamic_;
};

void OwnCode() {}

}  // namespace

void Rebinder::Refresh() {
  std::set<const void*> fresh;
  bool first = true;
  ForEachLibrary([&](const dl_phdr_info& info) {
    if (std::exchange(first, false)) {
      if (info.dlpi_adds == loads_) return false;
      // Another library may now lie where an unloaded one did.
      if (info.dlpi_subs != unloads_) covered_.clear();
      loads_ = info.dlpi_adds;
      unloads_ = info.dlpi_subs;
    }
    if (covered_.insert(info.dlpi_phdr).second) fresh.insert(info.dlpi_phdr);
    return true;
  });
  if (fresh.empty()) return;
  if (kCallSlot < 0 && failures_.empty()) failures_.emplace_back("this processor is not supported");
  // A library is listed before it is relocated. This waits for other threads to finish loading.
  Dl_info ignored;
  dladdr(reinterpret_cast<void*>(&OwnCode), &ignored);
  ForEachLibrary([&](const dl_phdr_info& info) {
    if (!fresh.contains(info.dlpi_phdr)) return true;
    Library library(info);
    const std::string_view path = info.dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    if (library.Holds(reinterpret_cast<std::uintptr_t>(&OwnCode)) || name.starts_with("libc.so") ||
        name.starts_with("ld-"))
      return true;
    int error = 0;
    library.ForEachImport([&](std::string_view symbol, std::uintptr_t slot, bool variable) {
      const StandIn stand_in = choose_(name, symbol);
      if (stand_in.function == nullptr ||
          (variable &&
           (slot % alignof(void*) != 0 || *reinterpret_cast<void**>(slot) != stand_in.real)))
        return;
      if (!library.Write(slot, stand_in.function)) error = errno;
    });
    if (error != 0)
      failures_.push_back(std::string(path) + ": " + std::generic_category().message(error));
    return true;
  });
}

void Rebinder::Overwrite(void** slot, void* value, std::string_view what) {
  const auto address = reinterpret_cast<std::uintptr_t>(slot);
  int error = ENOTSUP;
  ForEachLibrary([&](const dl_phdr_info& info) {
    const Library library(info);
    if (!library.Holds(address)) return true;
    error = library.Write(address, value) ? 0 : errno;
    return false;
  });
  if (error != 0)
    failures_.push_back(std::string(what) + ": " + std::generic_category().message(error));
}

}  // namespace sureload

// NOLINTEND(performance-no-int-to-ptr)
