// This file puts the parts of the sandbox together, and drops capabilities.
#include "sandbox/sandbox.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

uint32_t sandbox_protections(const struct sandbox *sandbox) {
  if (sandbox->is_off)
    return 0;
  int landlock = landlock_version();
  uint32_t protections = KRAKEN_PROTECT_PRIVILEGES;
  if (landlock)
    protections |= KRAKEN_PROTECT_FILES | KRAKEN_PROTECT_SECRETS;
  if (landlock >= LANDLOCK_WITH_SCOPES)
    protections |= KRAKEN_PROTECT_SIGNALS;
  if (seccomp_is_available() && !sandbox->has_network)
    protections |= KRAKEN_PROTECT_NETWORK;
  return protections;
}

// This drops the capabilities that root would be offered again at its next exec(). The kernel takes
// that offer for a gain of privileges, and turns address randomisation back on. The loop ends after
// the last capability, or at once for other users.
static void shrink_bounding_set(void) {
  for (long each = 0; each == CAP_DAC_OVERRIDE || prctl(PR_CAPBSET_DROP, each, 0, 0, 0) == 0;)
    each++;
}

// Root keeps only its way past file modes, or it could not run a target from a user's home.
static bool drop_capabilities(void) {
  shrink_bounding_set();
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
  if (syscall(SYS_capget, &header, sets) < 0)
    return false;
  uint32_t kept = sets[0].permitted & 1U << CAP_DAC_OVERRIDE;
  sets[0] = (struct __user_cap_data_struct){.effective = kept, .permitted = kept};
  sets[1] = (struct __user_cap_data_struct){0};
  return syscall(SYS_capset, &header, sets) == 0;
}

bool sandbox_enter(const struct sandbox *sandbox, const char *scratch) {
  return sandbox->is_off ||
         (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && landlock_restrict(sandbox, scratch) &&
          seccomp_restrict(sandbox) && drop_capabilities());
}
