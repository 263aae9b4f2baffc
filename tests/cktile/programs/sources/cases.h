// A program made of named cases. It runs those that its arguments name, or else all.
#pragma once
#include <hip/hip_runtime.h>
#include <stdio.h>
#include <string.h>

inline int failures;
#define EXPECT(holds) \
  ((holds) ? void() : void(failures += printf("line %d: not %s\n", __LINE__, #holds) > 0))
#define GIVES(status, call) EXPECT((call) == status)
#define OK(call) GIVES(hipSuccess, call)

struct Case {
  static inline Case* all[99];
  static inline int count;
  const char* name;
  void (*run)();
  Case(const char* name, void (*run)()) : name(name), run(run) { all[count++] = this; }
};
#define CASE(name) \
  static void run_##name(); \
  static Case case_##name(#name, run_##name); \
  static void run_##name()

template <class T> T get(const T* from) {
  T value{};
  OK(hipMemcpy(&value, from, sizeof value, hipMemcpyDeviceToHost));
  return value;
}

template <class T = int> struct Zeros {
  T* data;
  explicit Zeros(size_t count = 256) {
    OK(hipMalloc(&data, count * sizeof(T)));
    OK(hipMemset(data, 0, count * sizeof(T)));
    OK(hipDeviceSynchronize());
  }
  ~Zeros() { (void)hipFree(data); }
  operator T*() const { return data; }
};

int main(int count, char** names) {
  for (int n = 0; n < Case::count; n++) {
    bool is_wanted = count == 1;
    for (int i = 1; i < count; i++) is_wanted |= !strcmp(names[i], Case::all[n]->name);
    if (!is_wanted) continue;
    const int before = failures;
    Case::all[n]->run();
    (void)hipGetLastError();
    printf("%s %s\n", failures == before ? "passed" : "FAILED", Case::all[n]->name);
  }
  return failures != 0;
}
