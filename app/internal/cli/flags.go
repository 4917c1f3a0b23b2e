package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/internal/probe"
	"github.com/fabricwarden/fabricwarden/internal/setting"
	"github.com/fabricwarden/fabricwarden/internal/text"
)

// choice is a flag that takes one of a few words.
type choice[S ~string] struct {
	value   S
	choices []S
}

func choiceFlag[S ~string](cmd *cobra.Command, name, usage string, choices ...S) *choice[S] {
	c := &choice[S]{choices: choices}
	cmd.Flags().Var(c, name, usage+": "+text.Join(choices))
	words := strings.Split(text.Join(choices), ", ")
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	return c
}

func (c *choice[S]) String() string { return string(c.value) }
func (*choice[S]) Type() string     { return "WORD" }

func (c *choice[S]) Set(word string) error {
	for _, known := range c.choices {
		if strings.EqualFold(word, string(known)) {
			c.value = known
			return nil
		}
	}
	return fmt.Errorf("it is not one of %s", text.Join(c.choices))
}

// byteSize is a flag such as 65536, 64K or 64MiB. Every suffix is a power of two.
type byteSize int

var sizeForm = regexp.MustCompile(`^(\d{1,9}) ?(?:([kmg])i?)?b?$`)

func (b *byteSize) String() string { return fmt.Sprintf("%dMiB", *b>>20) }
func (*byteSize) Type() string     { return "BYTES" }

func (b *byteSize) Set(s string) error {
	if parts := sizeForm.FindStringSubmatch(strings.ToLower(s)); parts != nil {
		n, _ := strconv.Atoi(parts[1])
		n <<= map[string]int{"k": 10, "m": 20, "g": 30}[parts[2]]
		if n >= probe.MinSize && n <= probe.MaxSize {
			*b = byteSize(n)
			return nil
		}
	}
	return errors.New("it is not a size from 1KiB to 128MiB")
}

// length is a flag for a duration that may begin with days, such as 7d or 1d12h.
type length time.Duration

func lengthFlag(cmd *cobra.Command, name string, value time.Duration, usage string) *time.Duration {
	cmd.Flags().Var((*length)(&value), name, usage)
	return &value
}

func (l *length) String() string { return text.Duration(time.Duration(*l)) }
func (*length) Type() string     { return "duration" }

func (l *length) Set(s string) error {
	const day, longest = 24 * time.Hour, 366 * 24 * time.Hour
	days, rest, hasDays := strings.Cut(strings.ToLower(s), "d")
	if !hasDays {
		days = "0"
		rest = s
	}
	n, daysErr := strconv.ParseUint(strings.TrimSpace(days), 10, 16)
	d, err := setting.ParseDuration(cmp.Or(rest, "0"))
	total := time.Duration(n)*day + min(d, longest+1)
	switch {
	case daysErr != nil || err != nil:
		return errors.New("write a duration such as 30m, 12h or 7d")
	case d < 0 || total <= 0 || total > longest:
		return errors.New("it must be more than zero and at most a year")
	}
	*l = length(total)
	return nil
}
