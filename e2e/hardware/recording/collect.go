package recording

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu/nvml"
	"github.com/fabricwarden/fabricwarden/internal/host/gpu/reader"
)

// The sections of LinksFile, each named after the arguments of nvidia-smi. All of these commands only read.
const (
	linkStatus   = "nvlink -s"
	linkRemotes  = "nvlink -R"
	linkErrors   = "nvlink -e"
	nvlinkMatrix = "topo -p2p n"
	readMatrix   = "topo -p2p r"
	// The error counters are read again after the reader has run, because they may rise meanwhile.
	linkErrorsAfter = linkErrors + " (after the reader)"
)

// Program runs one program and returns its standard output, even along with an error.
type Program func(args ...string) ([]byte, error)

// Collect runs nvidia-smi and the reader. A command that fails is noted and the rest still run, since there may
// be no second chance on this machine.
func Collect(smi, fabricwarden Program) Recording {
	version, _ := fabricwarden("--version")
	r := Recording{AboutFile: indented(About{Version: strings.TrimSpace(string(version)), Fields: Fields()})}
	ask := func(args string) []byte {
		out, err := smi(strings.Fields(args)...)
		if err != nil {
			r.Note(fmt.Sprintf("nvidia-smi %s failed: %v", args, err))
		}
		return out
	}
	r[QueryFile] = ask("-q -x")
	var links txtar.Archive
	for _, args := range []string{linkStatus, linkRemotes, nvlinkMatrix, readMatrix, linkErrors} {
		links.Files = append(links.Files, txtar.File{Name: args, Data: ask(args)})
	}

	var read nvml.Recording
	out, err := fabricwarden(reader.Command, "--record")
	if err == nil {
		err = json.Unmarshal(out, &read)
	}
	if err != nil {
		read.Snapshot.Failure = "the reader failed: " + err.Error()
	}
	r.setReader(read)

	links.Files = append(links.Files, txtar.File{Name: linkErrorsAfter, Data: ask(linkErrors)})
	r[LinksFile] = txtar.Format(&links)
	return r
}
