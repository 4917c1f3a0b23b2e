package facts

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/probe/chain"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

func (c *Collector) probeRecordPath() string {
	return path.Join(c.Settings.RuntimeDir, chain.RecordFile)
}

// readProbe returns an empty record if no probe has run in this boot.
func (c *Collector) readProbe() Fact[chain.Record] {
	content, err := fs.ReadFile(c.Node.Files, strings.TrimPrefix(c.probeRecordPath(), "/"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Fact[chain.Record]{Err: fmt.Errorf("cannot read the probe's results: %w", err)}
	}
	return Fact[chain.Record]{Value: board.Decode[chain.Record](content)}
}
