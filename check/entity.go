package check

import (
	"slices"
	"strconv"
	"strings"
)

// Entity is what an observation is about: Node, a unit's name, gpu3, gpu3/link7, gpu1-gpu2 or a switch's PCI address.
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

// Covers reports whether a cause on e can explain a symptom on other. A GPU explains only itself,
// its links, its pairs and errors of a switch; what is not part of a GPU explains everything.
func (e Entity) Covers(other Entity) bool {
	if e == other || len(e.GPUs()) == 0 {
		return true
	}
	_, isGPU := e.Number()
	isSwitch := strings.Count(string(other), ":") == 2
	return isGPU && (isSwitch || slices.Contains(other.GPUs(), e))
}

// Device is the identity of a GPU, kept so that a lost one can still be named to a vendor.
type Device struct {
	Entity  Entity `json:"entity"`
	Address string `json:"pci"`
	UUID    string `json:"uuid,omitempty"`
	Serial  string `json:"serial,omitempty"`
	// Slot is the module id on the board, from 1; zero if there is none.
	Slot int `json:"slot,omitempty"`
}
