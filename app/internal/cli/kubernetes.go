package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/fabricwarden/fabricwarden/app/internal/kubernetes"
)

func (a *app) kubernetes() *cobra.Command {
	cmd := &cobra.Command{
		Use: "kubernetes", Short: "Ask Kubernetes before a repair (root)",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(&cobra.Command{
		Use: "permit", Args: cobra.NoArgs,
		Short: "Agree to a repair if the node is cordoned by us, and its pods are gone; for [recovery] permit",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.lenient()
			if err != nil {
				return err
			}
			if !c.Kubernetes.Enabled {
				return errors.New("[kubernetes] is not enabled")
			}
			client, err := kubernetes.Connect(c.Kubernetes)
			if err != nil {
				return err
			}
			return client.Permit(cmd.Context(), readQuestion(cmd.InOrStdin()))
		},
	})
	return cmd
}
