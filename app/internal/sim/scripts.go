package sim

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/command"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// script is what a site's script does.
type script struct {
	command.Exit
	takes time.Duration
}

func (n *Node) doScript(w *words) {
	program := w.word()
	s := n.scripts[program]
	w.choose(map[string]func(){
		"exits": func() {
			s.Code = w.number()
			s.Stdout = strings.ReplaceAll(w.text(), `\n`, "\n")
		},
		"takes": func() { s.takes = w.duration() },
	})
	n.scripts[program] = s
}

func (n *Node) runScript(ctx context.Context, argv []string, timeout time.Duration) (command.Exit, error) {
	n.mu.Lock()
	s, exists := n.scripts[argv[0]]
	n.mu.Unlock()
	if !exists {
		return command.Exit{}, fmt.Errorf("it cannot be run: lstat %s: no such file or directory", argv[0])
	}
	if s.takes > 0 {
		select {
		case <-ctx.Done():
			return command.Exit{}, context.Cause(ctx)
		case <-n.Clock.After(min(s.takes, timeout)):
		}
	}
	if s.takes > timeout {
		return command.Exit{}, fmt.Errorf("it did not finish within %s", text.Duration(timeout))
	}
	return s.Exit, nil
}
