package demo_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/fabricwarden/fabricwarden/app/internal/demo"
)

// Random histories seldom crash in the one save that follows the site's command, so this tries every edge.
func TestNoCrashOpensASecondTicket(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	const script = `config recovery = {allow = ["site-command"], site_command = ["/usr/bin/ticket"]}
file usr/bin/ticket true
start
crash %d
gpu 3 memory remap-failed
wait 2m
crash 0
start
wait 10m
state failed`
	for edge := 1; edge <= 20; edge++ {
		synctest.Test(t, func(t *testing.T) {
			p := &demo.Player{Stage: stage(t)}
			defer p.Close()
			tickets := 0
			for line := range strings.Lines(fmt.Sprintf(script, edge)) {
				if err := p.Do(t.Context(), line); err != nil {
					t.Fatalf("edge %d: %s: %v", edge, line, err)
				}
				if strings.HasPrefix(line, "file") {
					p.Node.OnAction = func(string) { tickets++ }
				}
			}
			// A crash just before the command cannot be told from one just after, and the status says so.
			if tickets > 1 || (tickets == 0 && p.Status().Recovery.HandedOver) {
				t.Errorf("edge %d: %d tickets, with the status %+v", edge, tickets, p.Status().Recovery)
			}
		})
	}
}
