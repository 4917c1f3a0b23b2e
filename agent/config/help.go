package config

import "github.com/fabricwarden/fabricwarden/internal/setting"

// KeyHelp describes one key, for the manual.
type KeyHelp struct {
	Key string
	// Default is in TOML. It is empty for a key that has none, or that a file has set.
	Default string
	// Help is in Markdown.
	Help string
}

// Help describes every key of the tables that c has, in the order of Settings.
func (c *Config) Help() []KeyHelp {
	var all []KeyHelp
	for _, k := range c.keys() {
		h := KeyHelp{Key: k.Name, Help: k.Help}
		if !k.unset && c.origins[k.Name] == nil {
			h.Default = setting.Show(k.Get())
		}
		all = append(all, h)
	}
	return all
}
