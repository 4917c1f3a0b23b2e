package gpu

import "time"

// Order says how one run of the reader is to work. With the zero Order it reads everything, and waits for nothing.
type Order struct {
	// Known are the GPUs as the previous run left them.
	Known []GPU `json:"known,omitempty"`
	// Steady lets the reader copy from Known what does not change, such as a model or a link's speed.
	Steady bool `json:"steady,omitempty"`
	// Round counts the runs. A steady run chooses by it which pairs of GPUs to ask about.
	Round int `json:"round,omitempty"`
	// Settle is how long a GPU that the reader has booted may take to join the fabric.
	Settle time.Duration `json:"settle,omitempty"`
}
