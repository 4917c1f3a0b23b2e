package nvml

import "github.com/NVIDIA/go-nvml/pkg/nvml"

func (d *device) readMemory() {
	m := &d.Memory
	ok := func(r Result) bool {
		answered := d.okApart(r, &m.Err)
		m.Supported = m.Supported || answered
		return answered
	}
	if errors := d.call(Call{Symbol: getECCErrors, Counter: int(nvml.VOLATILE_ECC)}); ok(errors) {
		m.Uncorrectable = errors.Number
	}
	if errors := d.call(Call{Symbol: getECCErrors, Counter: int(nvml.AGGREGATE_ECC)}); ok(errors) {
		m.Lifetime = errors.Number
	}
	m.Corrected = d.newerField(nvml.FI_DEV_ECC_SBE_VOL_TOTAL, ok)
	if sram := d.call(Call{Symbol: getSRAMStatus}); ok(sram) {
		m.SRAMWorn = sram.Number != 0
	}
	if remap := d.call(Call{Symbol: getRemappedRows}); ok(remap) {
		m.RemappedRows = uint64(remap.Rows.Correctable + remap.Rows.Uncorrectable)
		m.RemapPending, m.RemapFailed = remap.Rows.Pending, remap.Rows.Failed
		return
	}
	// That call is refused under MIG, and on GPUs that retire pages. The call that lists those pages retries without
	// a limit, so they are only counted.
	values := d.fieldsIf(ok, 0,
		nvml.FI_DEV_REMAPPED_COR, nvml.FI_DEV_REMAPPED_UNC, nvml.FI_DEV_REMAPPED_PENDING, nvml.FI_DEV_REMAPPED_FAILURE,
		nvml.FI_DEV_RETIRED_SBE, nvml.FI_DEV_RETIRED_DBE, nvml.FI_DEV_RETIRED_PENDING)
	m.RemappedRows = values[nvml.FI_DEV_REMAPPED_COR] + values[nvml.FI_DEV_REMAPPED_UNC]
	m.RemapPending = values[nvml.FI_DEV_REMAPPED_PENDING] != 0
	m.RemapFailed = values[nvml.FI_DEV_REMAPPED_FAILURE] != 0
	m.RetiredPages = values[nvml.FI_DEV_RETIRED_SBE] + values[nvml.FI_DEV_RETIRED_DBE]
	m.RetirePending = values[nvml.FI_DEV_RETIRED_PENDING] != 0
}
