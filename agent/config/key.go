package config

import (
	"slices"

	"github.com/fabricwarden/fabricwarden/internal/setting"
)

// key is one setting.
type key struct {
	setting.Key
	// setDefault gives the field its default. It is nil for a key of a named table, such as [scripts.NAME], because
	// such a table gets its defaults when a file first names it.
	setDefault func()
	// unset keys have no default, and are shown only if a file sets them.
	unset bool
	// addsUp is for a key whose values from all files are joined.
	addsUp bool
}

// define declares a key that every configuration has. The help is in Markdown, and goes into the manual.
func define[T any](name string, field *T, byDefault T, parse setting.Parser[T], help string) key {
	k := bind(name, field, parse, help)
	k.setDefault = func() { *field = byDefault }
	return k
}

// defineJoined declares a list that is empty by default, and to which each file adds.
func defineJoined[T any](name string, field *[]T, parse setting.Parser[[]T], help string) key {
	join := func(v Value) ([]T, error) {
		more, err := parse(v)
		return slices.Concat(*field, more), err
	}
	k := define(name, field, nil, join, help)
	k.addsUp = true
	return k
}

// bind declares a key of a named table, whose field already holds its default.
func bind[T any](name string, field *T, parse setting.Parser[T], help string) key {
	return key{Key: setting.Bind(name, field, parse).Described(help)}
}

// optional marks a key whose field starts with a value that only means "not set".
func (k key) optional() key {
	k.unset = true
	return k
}
