// Package recording collects what nvidia-smi and the reader say about a machine's GPUs, compares the two, and
// stores them in a folder. Its tests replay every such folder in testdata.
package recording

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu/nvml"
)

// Recording is the content of a folder, by file name.
type Recording map[string][]byte

// The files. Committed recordings have them, so never rename one.
const (
	AboutFile = "about.json"
	// QueryFile is the output of nvidia-smi -q -x, and LinksFile that of its other commands.
	QueryFile = "nvidia-smi.xml"
	LinksFile = "nvidia-smi.txtar"
	// CallsFile has one NVML call on each line, and ReaderFile what the reader made of them.
	CallsFile  = "nvml.jsonl"
	ReaderFile = "reader.json"
	CheckFile  = "check.json"
	ProbeFile  = "probe.json"
	AcceptFile = "accept.json"
)

var files = []string{AboutFile, QueryFile, LinksFile, CallsFile, ReaderFile, CheckFile, ProbeFile, AcceptFile}

// About says where a recording comes from.
type About struct {
	Version string `json:"fabricwarden"`
	// Notes say what the machine lacked, and which commands failed.
	Notes []string `json:"notes"`
	// Fields are those that the snapshot had. A replay ignores fields that were added later.
	Fields []Field `json:"fields"`
}

// Load reads a folder.
func Load(dir string) (Recording, error) {
	r := Recording{}
	for _, name := range files {
		content, err := os.ReadFile(filepath.Join(dir, name))
		// No replay needs AcceptFile, and a recording of an earlier release lacks it.
		if err != nil && name != AcceptFile {
			return nil, err
		}
		r[name] = content
	}
	return r, nil
}

// Save anonymises the recording and writes it. It writes empty files too, so that none is left from an earlier run.
func (r Recording) Save(dir string) error {
	err := os.MkdirAll(dir, 0o755)
	if err != nil {
		return err
	}
	anonymous := r.Anonymised()
	for _, name := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), anonymous[name], 0o644))
	}
	return err
}

// About decodes AboutFile.
func (r Recording) About() (About, error) {
	var about About
	if err := json.Unmarshal(r[AboutFile], &about); err != nil {
		return about, fmt.Errorf("%s: %w", AboutFile, err)
	}
	return about, nil
}

// Note adds a line to the notes.
func (r Recording) Note(note string) {
	about, _ := r.About()
	about.Notes = append(about.Notes, note)
	r[AboutFile] = indented(about)
}

func (r Recording) setReader(read nvml.Recording) {
	var calls bytes.Buffer
	for _, c := range read.Calls {
		_ = json.NewEncoder(&calls).Encode(c)
	}
	read.Calls = nil
	r[CallsFile], r[ReaderFile] = calls.Bytes(), indented(read)
}

func (r Recording) reader() (nvml.Recording, error) {
	var read nvml.Recording
	if err := json.Unmarshal(r[ReaderFile], &read); err != nil {
		return read, fmt.Errorf("%s: %w", ReaderFile, err)
	}
	for line := range bytes.Lines(r[CallsFile]) {
		var c nvml.RecordedCall
		if err := json.Unmarshal(line, &c); err != nil {
			return read, fmt.Errorf("%s: %w", CallsFile, err)
		}
		read.Calls = append(read.Calls, c)
	}
	return read, nil
}

// output returns what one of the commands in LinksFile printed.
func (r Recording) output(name string) string {
	for _, file := range txtar.Parse(r[LinksFile]).Files {
		if file.Name == name {
			return string(file.Data)
		}
	}
	return ""
}

func indented[T About | nvml.Recording](value T) []byte {
	content, _ := json.MarshalIndent(value, "", " ")
	return append(content, '\n')
}
