package rdma

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
)

// portID names a port.
type portID struct {
	Adapter string `json:"adapter"`
	Number  int    `json:"port"`
}

func (id portID) entity() check.Entity {
	return check.Entity(fmt.Sprintf("%s/%d", id.Adapter, id.Number))
}

// is ignores letter case, since either name may have been typed.
func (id portID) is(other portID) bool {
	return id.Number == other.Number && strings.EqualFold(id.Adapter, other.Adapter)
}

// learned is what outlasts a boot.
type learned struct {
	Ports   []expectedPort `json:"ports,omitempty"`
	Peermem bool           `json:"peermem,omitempty"`
}

// expectedPort is one that has been seen active, or is declared.
type expectedPort struct {
	portID
	// Address and Driver are those of its adapter, where they are known.
	Address string `json:"pci,omitempty"`
	Driver  string `json:"driver,omitempty"`
	// Best is the port at its highest rate, and zero until it has been seen active.
	Best infiniband.Port `json:"best,omitzero"`
}

// adapter is one that is present, as a poll read it.
type adapter struct {
	infiniband.Adapter
	driver string
	// leftOut marks one whose ports count only if they are declared.
	leftOut bool
	ports   []infiniband.Port
	// unread is why ports says nothing.
	unread error
}

func (a adapter) port(number int) (infiniband.Port, bool) {
	if i := slices.IndexFunc(a.ports, func(p infiniband.Port) bool { return p.Number == number }); i >= 0 {
		return a.ports[i], true
	}
	return infiniband.Port{}, false
}

// findAdapter goes by the address before the name, since the kernel numbers adapters anew when one is lost. A name
// counts only if its address is new: adding a card can move every address.
func findAdapter(p expectedPort, known []expectedPort, present []adapter) (adapter, bool) {
	i := slices.IndexFunc(present, func(a adapter) bool { return p.Address != "" && a.Address == p.Address })
	if i < 0 {
		i = slices.IndexFunc(present, func(a adapter) bool {
			taken := slices.ContainsFunc(known, func(k expectedPort) bool { return k.Address == a.Address })
			return strings.EqualFold(a.Name, p.Adapter) && (p.Address == "" || !taken)
		})
	}
	if i < 0 {
		return adapter{}, false
	}
	return present[i], true
}

// learn follows the known ports to their present names, and adds those that are active now.
func learn(known []expectedPort, present []adapter, s settings) []expectedPort {
	var ports []expectedPort
	for _, p := range known {
		a, found := findAdapter(p, known, present)
		if found {
			p.Adapter, p.Address = a.Name, a.Address
		}
		same := func(other expectedPort) bool { return other.portID == p.portID && other.Address == p.Address }
		if (!a.leftOut || s.declares(p.portID)) && !s.ignores(p.portID) && !slices.ContainsFunc(ports, same) {
			ports = append(ports, p)
		}
	}
	for _, a := range present {
		for _, port := range a.ports {
			id := portID{a.Name, port.Number}
			if port.Active() && (!a.leftOut || s.declares(id)) && !s.ignores(id) {
				ports = learnActive(ports, a, port)
			}
		}
	}
	return ports
}

func learnActive(ports []expectedPort, a adapter, port infiniband.Port) []expectedPort {
	id := portID{a.Name, port.Number}
	i := slices.IndexFunc(ports, func(p expectedPort) bool { return p.portID == id && p.Address == a.Address })
	if i < 0 {
		i, ports = len(ports), append(ports, expectedPort{portID: id, Address: a.Address, Best: port})
	}
	ports[i].Driver = a.driver
	// A port that is switched between InfiniBand and Ethernet has other rates.
	switched := port.LinkLayer != "" && port.LinkLayer != ports[i].Best.LinkLayer
	if port.Gbps() > ports[i].Best.Gbps() || switched {
		ports[i].Best = port
	}
	return ports
}

// withDeclared adds the declared ports that have not been seen active.
func withDeclared(ports []expectedPort, present []adapter, s settings) []expectedPort {
	ports = slices.Clone(ports)
	for _, id := range s.declared() {
		if s.ignores(id) || slices.ContainsFunc(ports, func(p expectedPort) bool { return p.is(id) }) {
			continue
		}
		p := expectedPort{portID: id}
		if a, found := findAdapter(p, nil, present); found {
			p.Adapter, p.Address = a.Name, a.Address
		}
		ports = append(ports, p)
	}
	return ports
}
