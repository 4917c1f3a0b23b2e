package rdma

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/infiniband"
	"github.com/fabricwarden/fabricwarden/plugins/facts"
)

// observe starts an observation on a port, with a next step that names it.
func (id portID) observe(c check.Condition, message, nextStep string, evidence ...string) check.Observation {
	return check.Observation{
		Code: c.Code, Entity: id.entity(), Kind: check.EntityPort, Message: message, Evidence: evidence,
		NextStep: strings.NewReplacer("ADAPTER", id.Adapter, "PORT", string(id.entity())).Replace(nextStep),
	}
}

// asDeclared makes the loss of a declared port fatal. For any other it says how to declare it.
func (p expectedPort) asDeclared(o check.Observation) check.Observation {
	if p.declared() {
		o.Severity = check.Fatal
		o.Evidence = append(o.Evidence, string(p.DeclaredAs.entity())+" is declared in [checks.rdma] ports")
	} else {
		o.NextStep += strings.ReplaceAll(undeclaredStep, "PORT", string(p.entity()))
	}
	return o
}

func whenDown(p expectedPort, port infiniband.Port) check.Observation {
	name := string(p.entity())
	evidence := fmt.Sprintf("its state is %s, and its physical state %s", port.State, cmp.Or(port.Physical, "unknown"))
	switch {
	case port.Ethernet():
		return p.observe(portDown, name+" (RoCE) is down", ethernetStep, evidence)
	case port.State == infiniband.Init || port.State == infiniband.Armed:
		message := name + " has a link, but no subnet manager has made it active"
		return p.observe(portDown, message, subnetManagerStep, evidence)
	}
	return p.observe(portDown, name+" is down", cableStep, evidence)
}

func whenAbsent(p expectedPort) check.Observation {
	return p.observe(portDown, fmt.Sprintf("%s has no port %d", p.Adapter, p.Number),
		"List its ports with `ibstat ADAPTER`, and compare them with ports under [checks.rdma].")
}

func whenSlower(p expectedPort, port infiniband.Port) []check.Observation {
	if port.Gbps() == 0 || port.Gbps() >= p.Best.Gbps() {
		return nil
	}
	message := fmt.Sprintf("%s runs at %g Gb/s instead of %g", p.entity(), port.Gbps(), p.Best.Gbps())
	evidence := fmt.Sprintf("its rate is %s, and has been %s", port.Rate, p.Best.Rate)
	return []check.Observation{p.observe(degraded, message, degraded.NextStep, evidence)}
}

func whenMissing(p expectedPort, why string) check.Observation {
	step := adapterStep
	if !p.WasActive && p.Address == "" {
		step = "Compare ports under [checks.rdma] with `ibstat -l`. If the name is right: " + step
	}
	o := p.observe(adapterMissing, "the adapter "+p.Adapter+" is missing", step, why)
	o.Entity = check.Entity(p.Adapter)
	o.Kind = check.EntityAdapter
	return o
}

// whyMissing is for an adapter that has left /sys/class/infiniband. It is empty if something may have taken it.
func whyMissing(now facts.RDMA, p expectedPort) string {
	if p.Address == "" {
		return "it is not in /sys/class/infiniband"
	}
	bonded := slices.ContainsFunc(now.Adapters, func(a facts.Adapter) bool {
		return isBond(a.Name) && a.SharesCard(p.Address)
	})
	switch slot := now.Vacated[p.Address]; {
	case !slot.OnPCI:
		return fmt.Sprintf("it was at %s, which is no longer on PCI", p.Address)
	case bonded || slot.PassedThrough:
	case slot.Driver == "" && p.Driver != "":
		return fmt.Sprintf("%s is on PCI, but %s is no longer bound to it", p.Address, p.Driver)
	case now.SharedByAllNamespaces:
		return fmt.Sprintf("%s is on PCI, but its driver gives it no RDMA device", p.Address)
	}
	return ""
}

// addMissing keeps one observation for an adapter, and that of a declared port before any other.
func addMissing(found []check.Observation, o check.Observation) []check.Observation {
	i := slices.IndexFunc(found, func(f check.Observation) bool { return f.Code == o.Code && f.Entity == o.Entity })
	if i < 0 {
		return append(found, o)
	}
	if o.Severity == check.Fatal {
		found[i] = o
	}
	return found
}
