package config_test

import (
	"fmt"
	"strings"
	"testing"
)

const plugin = "[checks.mine]\ncommand = ['/bin/true']\n"

func TestNestingPastTheLimitIsRefusedBeforeItIsParsed(t *testing.T) {
	deep := func(open, middle, end string, n int) string {
		return strings.Repeat(open, n) + middle + strings.Repeat(end, n)
	}
	for name, form := range map[string]func(levels int) string{
		"inline tables":   func(n int) string { return "x = " + deep("{a = ", "1", "}", n) },
		"lists":           func(n int) string { return "x = " + deep("[\n", "1", "]", n) },
		"dotted keys":     func(n int) string { return deep("a.", "a = 1", "", n) },
		"a header":        func(n int) string { return "[checks.mine." + deep("a.", "a]", "", n) },
		"a list's header": func(n int) string { return "[[checks.mine." + deep("'a'.", "a]]", "", n) },
		"a long name":     func(n int) string { return "[checks.mine." + strings.Repeat("name", n) + "]\nx = 1" },
		"after a string":  func(n int) string { return "s = \"\"\"\\\"'#\"\"\"\"\nx = " + deep("[", "", "]", n) },
	} {
		if _, err := load(plugin + form(20)); err != nil {
			t.Errorf("%s, within the limit: %v", name, err)
		}
		if _, err := load(plugin + form(5000)); !strings.Contains(fmt.Sprint(err), "limit on nesting, which is 32") {
			t.Errorf("%s, past the limit: %.200v", name, err)
		}
	}
}

func TestTooManyKeysAreRefusedBeforeTheyAreParsed(t *testing.T) {
	_, err := load(plugin + strings.Repeat(strings.Repeat("a.", 20)+"a = 1\n", 1000))
	if !strings.Contains(fmt.Sprint(err), "limit of 20000 keys") {
		t.Errorf("got %.200v", err)
	}
}

func TestWhatOnlyLooksNestedIsNot(t *testing.T) {
	many := func(s string) string { return strings.Repeat(s, 1000) }
	for _, content := range []string{
		"x = '" + many("[{.") + "'", "# " + many("[a."), "x = [" + many("1.5, [2], {a.b = 1},\n") + "]",
		"x = '''\n" + many("[[a.b\n") + "'''", `x = "` + many(`\"[`) + `"`,
	} {
		if _, err := load(plugin + content); err != nil {
			t.Errorf("%.30q: %v", content, err)
		}
	}
}

func TestDurationsThatCannotBeMeant(t *testing.T) {
	for content, want := range map[string]string{
		`interval = "1ns"`:     `is too short; write at least "10ms"`,
		`nvml_timeout = "1ns"`: "is too short",
		`probe.every = "5ms"`:  "is too short",
		`interval = "1 30s"`:   "cannot be used",
		`interval = "1 .5s"`:   "cannot be used",
		`interval = "1m 30 s"`: "<nil>",
		`probe.every = "0s"`:   "<nil>",
	} {
		if _, err := load(content); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", content, err, want)
		}
	}
}

func TestOnlyWhatIsCloseIsSuggested(t *testing.T) {
	for _, content := range []string{
		"banana = 1", "[conditions.BANANA]", "[checks.banana]", `transport.preferred = "tcp"`,
	} {
		if _, err := load(content); err == nil || strings.Contains(err.Error(), "did you mean") {
			t.Errorf("%s: got %v", content, err)
		}
	}
}
