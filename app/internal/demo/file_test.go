package demo_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fabricwarden/fabricwarden/app/internal/demo"
	"github.com/fabricwarden/fabricwarden/app/internal/render"
)

// playFile returns what `demo FILE` prints.
func playFile(t *testing.T, content string) (string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "case.txt")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := demo.Read(path)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = demo.Show(s, render.On(&out), false)
	return out.String(), err
}

func TestAFileAsPeopleTypeItPlaysTheSame(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow")
	}
	const clean = `# Title
board h100
config recovery.allow = ["fabric-reset"]
start
when fabric-reset: stop nvidia-fabricmanager => running fm; dpkg done
gpu 2 links 17
wait 4m
once nvidia-smi -r
shows verified by a fresh poll
unit nvidia-dcgm.service start
fm kill
expect unhealthy FABRIC_MANAGER_NOT_RUNNING@fm
`
	want, err := playFile(t, clean)
	if err != nil || !strings.Contains(want, "=> dpkg done") {
		t.Fatalf("%v\n%s", err, want)
	}
	keywords := regexp.MustCompile(`(?m)^\w+|links|kill|h100|4m`)
	for name, content := range map[string]string{
		"the same again":  clean,
		"BOM":             "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"blank lines":     "\n" + strings.ReplaceAll(clean, "\n", "\n\n"),
		"no last newline": strings.TrimSpace(clean),
		"tabs":            strings.ReplaceAll(clean, " ", "\t"),
		"doubled spaces":  strings.ReplaceAll(clean, " ", "  "),
		"no-break spaces": strings.ReplaceAll(clean, " ", "\u00a0"),
		"padded":          strings.ReplaceAll(clean, "\n", " \t\n  "),
		"upper case":      keywords.ReplaceAllStringFunc(clean, strings.ToUpper),
		"comments":        strings.NewReplacer("4m", "4m # long enough", "kill", "kill # again").Replace(clean),
	} {
		got, err := playFile(t, content)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestAFileThatIsNoScenarioIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		"":                           "case.txt: the file has no line to play",
		"\xff\xfes\x00t\x00":         "case.txt: the file is UTF-16",
		"\xfe\xff\x00s\x00t":         "case.txt: the file is UTF-16",
		"\x7fELF\x00":                "case.txt: the file has NUL bytes",
		strings.Repeat("#", 1<<20+1): "case.txt: the file is larger than the limit of 1 MiB",
	} {
		if _, err := playFile(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := demo.Read(t.TempDir()); err == nil || !strings.Contains(err.Error(), "is a directory") {
		t.Errorf("a directory: %v", err)
	}
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	if s, err := demo.Read(pipe); err != nil || s.Script != "" {
		t.Errorf("a pipe with no writer: %q, %v", s.Script, err)
	}
}

func TestTextFromAFileStaysText(t *testing.T) {
	const escape = "\x1b[2J\u202e\x9b"
	script := "# E\nsay E\nstart\npause E\nstatus\nresume\nwhen E => say E\nwhen evidence => say E\n" +
		"kernel NVRM: Xid (PCI:0000:61:00): 119, E\nwait 6m\nstatus\nrepair\n"
	out, err := playFile(t, strings.ReplaceAll(script, " E", " "+escape))
	if err != nil || strings.ContainsAny(out, escape[:1]+"\u202e\x9b") || !strings.Contains(out, "== ?[2J??") {
		t.Errorf("%v\n%q", err, out)
	}
}
