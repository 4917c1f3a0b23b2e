package platform_test

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/fabricwarden/fabricwarden/internal/host/platform"
)

func TestOnlyTheHostsOwnDevicesCount(t *testing.T) {
	files := fstest.MapFS{"sys/bus/pci/devices/vf/physfn": {}}
	for name, device := range map[string][3]string{
		"gpu": {"0x10de", "0x030200", "DRIVER=nvidia"}, "guest": {"0x10de", "0x030200", "DRIVER=vfio-pci"}, "vf": {"0x10de", "0x030200"},
		"switch": {"0x10de", "0x068000"}, "audio": {"0x10de", "0x040300"}, "grace": {"0x10de", "0x060400"}, "bmc": {"0x1a03", "0x030000"},
	} {
		for i, file := range []string{"vendor", "class", "uevent"} {
			files["sys/bus/pci/devices/"+name+"/"+file] = &fstest.MapFile{Data: []byte(device[i] + "\n")}
		}
	}
	if bus, err := platform.ScanBus(files); err != nil || fmt.Sprint(bus) != "{[gpu] [switch] [guest]}" {
		t.Error(bus, err)
	}
}

func FuzzAddress(f *testing.F) {
	for _, spelling := range []string{"00000000:1B:00.0", "0000:1b:00", "1b:00.0"} {
		if got, _ := platform.Address(spelling); got != "0000:1b:00.0" {
			f.Errorf("%s: got %s", spelling, got)
		}
		f.Add(spelling)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if address, ok := platform.Address(s); ok {
			if again, _ := platform.Address(address); again != address {
				t.Errorf("%q, then %q", address, again)
			}
		}
	})
}
