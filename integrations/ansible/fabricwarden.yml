# Installs and configures fabricwarden on the group gpu_nodes:
#   ansible-playbook fabricwarden.yml -e fabricwarden_package=PATH_OF_THE_DEB_OR_RPM
- name: fabricwarden
  hosts: gpu_nodes
  become: true
  gather_facts: false
  vars:
    # Set fabricwarden_config in your inventory to the TOML that you want.
    config: "{{ fabricwarden_config | default('') }}"
    package: /var/cache/{{ fabricwarden_package | basename }}
  tasks:
    - name: Copy the package
      ansible.builtin.copy: {src: "{{ fabricwarden_package }}", dest: "{{ package }}", mode: "0644"}

    - name: Install it with apt
      ansible.builtin.apt: {deb: "{{ package }}"}
      when: package.endswith('.deb')

    - name: Install it with dnf
      ansible.builtin.dnf: {name: "{{ package }}", disable_gpg_check: true}
      when: package.endswith('.rpm')

    - name: Validate and write the configuration
      ansible.builtin.copy:
        content: "# Ansible writes this file.\n{{ config }}\n"
        dest: /etc/fabricwarden/conf.d/50-ansible.toml
        mode: "0644"
        validate: /usr/bin/fabricwarden config check %s
      notify: Reload

    - name: Run the agent
      ansible.builtin.systemd: {name: fabricwarden, enabled: true, state: started}

  handlers:
    - name: Reload
      ansible.builtin.systemd: {name: fabricwarden, state: reloaded}
