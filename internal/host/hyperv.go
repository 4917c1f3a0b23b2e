package host

/*
#ifdef __x86_64__
#include <cpuid.h>
#include <string.h>

// The leaves and bits are those of Hyper-V's functional specification.
static int isolated_by_hyperv(void) {
	enum { VENDOR = 0x40000000, FEATURES = 0x40000003, ISOLATION = 0x4000000c, ISOLATED = 1 << 22, SNP = 2, TDX = 3 };
	unsigned last, vendor[3], a, b, c, d;
	__cpuid(VENDOR, last, vendor[0], vendor[1], vendor[2]);
	if (memcmp(vendor, "Microsoft Hv", sizeof vendor) || last < ISOLATION) return 0;
	__cpuid(FEATURES, a, b, c, d);
	if (!(b & ISOLATED)) return 0;
	__cpuid(ISOLATION, a, b, c, d);
	return (b & 0xf) == SNP || (b & 0xf) == TDX;
}
#else
static int isolated_by_hyperv(void) { return 0; }
#endif
*/
import "C"

// isolatedByHyperV reports whether this is one of Azure's confidential guests. A paravisor hides TDX and SEV-SNP from
// their kernel, so no file shows either.
func isolatedByHyperV() bool { return C.isolated_by_hyperv() != 0 }
