package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// Value is whatever TOML can hold, before it is known to be right for its key.
type Value = any

// parser checks a value, and says how to mend a wrong one.
type parser[T any] func(Value) (T, error)

func as[T any](v Value, want string) (T, error) {
	typed, ok := v.(T)
	if !ok {
		return typed, fmt.Errorf("%s is the wrong type; write %s", show(v), want)
	}
	return typed, nil
}

func str(v Value) (string, error) { return as[string](v, "text in quotes") }

func boolean(v Value) (bool, error) { return as[bool](v, "true or false, without quotes") }

func integer(least, most int64) parser[int] {
	return func(v Value) (int, error) {
		n, err := as[int64](v, "a whole number, without quotes")
		if err == nil && (n < least || n > most) {
			err = fmt.Errorf("%d is out of range; write a number from %d to %d", n, least, most)
		}
		return int(n), err
	}
}

func fraction(v Value) (float64, error) {
	if n, whole := v.(int64); whole {
		v = float64(n)
	}
	f, err := as[float64](v, "a number from 0 to 1, without quotes")
	if inRange := f >= 0 && f <= 1; err == nil && !inRange {
		err = fmt.Errorf("%v is out of range; write a number from 0 to 1", f)
	}
	return f, err
}

// maxDuration keeps sums of durations far from overflowing.
const maxDuration = 366 * 24 * time.Hour

func duration(v Value) (time.Duration, error) {
	switch v.(type) {
	case int64, float64:
		return 0, fmt.Errorf(`%v has no unit; write it in quotes with one, such as "%[1]vs"`, v)
	}
	const form = `a duration such as "30s", "5m" or "1h30m"`
	s, err := as[string](v, form)
	if err != nil {
		return 0, err
	}
	d, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(s), "")))
	if err != nil || d < 0 || d > maxDuration {
		return 0, fmt.Errorf("%s cannot be used; write %s, not negative and at most a year", show(s), form)
	}
	return d, nil
}

func positive(v Value) (time.Duration, error) {
	d, err := duration(v)
	if err == nil && d == 0 {
		err = errors.New(`it cannot be zero; write a duration such as "30s"`)
	}
	return d, err
}

func oneOf[S ~string](choices ...S) parser[S] {
	return func(v Value) (S, error) {
		s, err := as[string](v, "one of "+show(choices))
		choice := S(strings.ToLower(strings.TrimSpace(s)))
		if err == nil && !slices.Contains(choices, choice) {
			err = fmt.Errorf("%s is not one of %s; did you mean %q?", show(s), text.Join(choices), text.Nearest(choice, choices))
		}
		return choice, err
	}
}

func listOf[T any](element parser[T]) parser[[]T] {
	return func(v Value) ([]T, error) {
		values, err := as[[]Value](v, "a list in brackets, such as ["+show(v)+"]")
		var list []T
		for _, value := range values {
			parsed, err := element(value)
			if err != nil {
				return nil, err
			}
			list = append(list, parsed)
		}
		return list, err
	}
}

func pciAddress(v Value) (string, error) {
	s, err := str(v)
	address, ok := platform.Address(s)
	if err == nil && !ok {
		err = fmt.Errorf(`%s is not a PCI address; write one such as "0000:1b:00.0"`, show(s))
	}
	return address, err
}

var serviceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9:_.@-]*\.service$`)

// maxName keeps a unit's name within the length of an entity.
const maxName = 120

// service adds the suffix, as systemctl does.
func service(v Value) (string, error) {
	s, err := str(v)
	if s = strings.TrimSpace(s); !strings.Contains(s, ".") {
		s += ".service"
	}
	if err == nil && (!serviceName.MatchString(s) || len(s) > maxName) {
		err = fmt.Errorf(`%s is not the name of a service; write one such as "nvidia-dcgm.service"`, show(v))
	}
	return s, err
}

func absolutePath(v Value) (string, error) {
	s, err := str(v)
	if err == nil && !filepath.IsAbs(s) {
		err = fmt.Errorf("%s is not an absolute path; start it with /", show(s))
	}
	return filepath.Clean(s), err
}

// textfilePath allows the empty string, which turns the file off.
func textfilePath(v Value) (string, error) {
	if v == "" {
		return "", nil
	}
	s, err := absolutePath(v)
	if err == nil && filepath.Ext(s) != ".prom" {
		err = fmt.Errorf("node_exporter would not read %s; name a file that ends in .prom", show(s))
	}
	return s, err
}

func argv(v Value) (Argv, error) {
	if _, isText := v.(string); isText {
		return nil, errors.New(`no shell runs it; write the program and each argument apart, such as ["/usr/bin/logger", "-t", "gpu"]`)
	}
	words, err := listOf(str)(v)
	if err == nil && len(words) > 0 && !filepath.IsAbs(words[0]) {
		err = fmt.Errorf("%s is not an absolute path; give the program's whole path", show(words[0]))
	}
	return words, err
}

func hookList(v Value) ([]Argv, error) {
	commands, isList := v.([]Value)
	notCommand := func(v Value) bool { words, _ := v.([]Value); return len(words) == 0 }
	if !isList || slices.ContainsFunc(commands, notCommand) {
		return nil, errors.New(`it is a list of commands, each a list; write [["/path/to/program", "argument"]]`)
	}
	return listOf(argv)(v)
}
