package check

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Entity is what an observation is about. EntityKind shows the usual names, and a slash joins a part to its parent.
//
// A cause explains symptoms on its own entity and within it. Beyond that:
//   - the node, a unit and a name of no known form explain symptoms anywhere;
//   - a GPU explains errors of a switch, and a switch anything but another switch;
//   - an adapter or port whose Observation.Kind is not set explains anything but another adapter or port.
type Entity string

// Node is the machine as a whole.
const Node Entity = "node"

// GPU names the GPU with that number.
func GPU(number int) Entity { return Entity("gpu" + strconv.Itoa(number)) }

// Link names one NVLink of a GPU.
func Link(gpu Entity, link int) Entity { return gpu + Entity("/link"+strconv.Itoa(link)) }

// Pair names the path between two GPUs.
func Pair(a, b Entity) Entity { return a + "-" + b }

// Number returns 3 for gpu3, and false for anything that is not a GPU.
func (e Entity) Number() (int, bool) {
	digits, ok := strings.CutPrefix(string(e), "gpu")
	number, err := strconv.Atoi(digits)
	return number, ok && err == nil && number >= 0
}

// GPUs returns the GPUs that e is, or is part of.
func (e Entity) GPUs() []Entity {
	owner, _, _ := strings.Cut(string(e), "/")
	var gpus []Entity
	for part := range strings.SplitSeq(owner, "-") {
		if _, ok := Entity(part).Number(); !ok {
			return nil
		}
		gpus = append(gpus, Entity(part))
	}
	return gpus
}

// EntityKind is the sort of thing that an entity names.
type EntityKind string

// The kinds of entity, with an example of each name.
const (
	EntityNode    EntityKind = "node"    // node
	EntityUnit    EntityKind = "unit"    // nvidia-fabricmanager.service
	EntityGPU     EntityKind = "gpu"     // gpu3
	EntityLink    EntityKind = "link"    // gpu3/link7
	EntityPair    EntityKind = "pair"    // gpu1-gpu2
	EntitySwitch  EntityKind = "switch"  // 0000:06:00.0
	EntityAdapter EntityKind = "adapter" // mlx5_0
	EntityPort    EntityKind = "port"    // mlx5_0/1 or mlx5_0:1
	// EntityDevice is any other part of the node, such as a disk. No name implies it.
	EntityDevice EntityKind = "device"
)

// adapterName matches what the kernel and udev call an RDMA adapter: mlx5_0, mlx5_bond_0, ibp24s0, rocep1s0f1.
var adapterName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((mlx[45]|hfi1|bnxt_re|irdma|ionic|efa)(_bond|_ib)?_?\d+|(ib|roce|rdma)[opsP]?\d\w*)$`)
})

// Kind tells from the name what e is. It is empty for a name of no known form.
func (e Entity) Kind() EntityKind {
	device, _, isPart := strings.Cut(string(e), "/")
	if adapter, isPort := e.adapterBeforeColon(); isPort {
		device = string(adapter)
		isPart = true
	}
	switch gpus := len(e.GPUs()); {
	case e == Node:
		return EntityNode
	case gpus > 1:
		return EntityPair
	case gpus == 1 && isPart:
		return EntityLink
	case gpus == 1:
		return EntityGPU
	case strings.HasSuffix(device, ".service"):
		return EntityUnit
	case strings.Count(string(e), ":") == 2:
		return EntitySwitch
	case !adapterName().MatchString(device):
		return ""
	case isPart:
		return EntityPort
	}
	return EntityAdapter
}

// adapterBeforeColon reads a port as UCX and NCCL write it: mlx5_0:1.
func (e Entity) adapterBeforeColon() (Entity, bool) {
	adapter, _, hasColon := strings.Cut(string(e), ":")
	return Entity(adapter), hasColon && adapterName().MatchString(adapter)
}

// Parent is what e belongs to: gpu3 for gpu3/link7, mlx5_0 for mlx5_0/1, and Node for a whole device.
func (e Entity) Parent() Entity {
	if i := strings.LastIndexByte(string(e), '/'); i > 0 {
		return e[:i]
	}
	if adapter, isPort := e.adapterBeforeColon(); isPort {
		return adapter
	}
	return Node
}

// Lineage lists e and all that it lies within, nearest first. A pair lies within both of its GPUs.
func (e Entity) Lineage() []Entity {
	var lineage []Entity
	for part := e; part != Node; part = part.Parent() {
		lineage = append(lineage, part)
	}
	if gpus := e.GPUs(); len(gpus) > 1 {
		lineage = append(lineage, gpus...)
	}
	return append(lineage, Node)
}

// Within reports whether e is other, or a part of it.
func (e Entity) Within(other Entity) bool { return slices.Contains(e.Lineage(), other) }

// Device is the identity of a GPU, kept so that a lost one can still be named to a vendor.
type Device struct {
	Entity  Entity `json:"entity"`
	Address string `json:"pci"`
	UUID    string `json:"uuid,omitempty"`
	Serial  string `json:"serial,omitempty"`
	// Slot is the module id on the board, from 1; zero if there is none.
	Slot  int    `json:"slot,omitempty"`
	Model string `json:"model,omitempty"`
	VBIOS string `json:"vbios,omitempty"`
}

// Named reports whether a person means this GPU by 3, gpu3, a PCI address or a UUID, in any letter case.
func (d Device) Named(typed string) bool {
	typed = strings.ToLower(strings.TrimSpace(typed))
	names := []string{string(d.Entity), strings.TrimPrefix(string(d.Entity), "gpu"), d.Address, strings.ToLower(d.UUID)}
	return typed != "" && slices.Contains(names, typed)
}
