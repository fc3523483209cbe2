# Checks Pods and their controllers against the baseline Pod Security Standard of Kubernetes 1.35.
# It starts by reporting and warning. When `pintle report` shows no more failures, change the line marked below.
# System namespaces are left out, and so are those with the label example.com/pod-security=exempt.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: pod-security
spec:
  validationActions: [Audit, Warn] # To enforce: [Deny]
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-public, kube-node-lease, kyverno]
        - {key: example.com/pod-security, operator: NotIn, values: [exempt]}
    resourceRules:
      # `kubectl debug` adds a container through the subresource.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  # An object that was there before the policy can still be labelled, and lose its finalizers.
  matchConditions:
    - name: new-or-changed
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    # The Pod, or the template from which a controller creates its Pods.
    - name: pod
      expression: >-
        object.kind == 'Pod' ? dyn(object) :
        object.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template
    - name: containers
      expression: >-
        variables.pod.spec.containers +
        variables.pod.spec.?initContainers.orValue([]) +
        variables.pod.spec.?ephemeralContainers.orValue([])
    # The security contexts of the Pod and of its containers.
    - name: contexts
      expression: >-
        (variables.containers + [variables.pod.spec]).map(it, it.?securityContext.orValue({}))
    - name: handlers
      expression: >-
        variables.containers.map(c, [
          c.?livenessProbe.orValue({}), c.?readinessProbe.orValue({}), c.?startupProbe.orValue({}),
          c.?lifecycle.postStart.orValue({}), c.?lifecycle.preStop.orValue({})
        ]).flatten()
  validations:
    - message: "Host Namespaces: hostNetwork, hostPID and hostIPC must be false"
      expression: >-
        !variables.pod.spec.?hostNetwork.orValue(false) &&
        !variables.pod.spec.?hostPID.orValue(false) &&
        !variables.pod.spec.?hostIPC.orValue(false)
    - message: "HostPath Volumes: no volume may be a hostPath"
      expression: variables.pod.spec.?volumes.orValue([]).all(v, !has(v.hostPath))
    - message: "Host Ports: no container may set a hostPort"
      expression: variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
    - message: "Host Probes and Lifecycle Hooks: no probe or hook may set a host"
      expression: variables.handlers.all(h, h.?httpGet.host.orValue('') == '' && h.?tcpSocket.host.orValue('') == '')
    - message: "Privileged Containers: privileged must be false"
      expression: variables.contexts.all(s, !s.?privileged.orValue(false))
    - message: "HostProcess: windowsOptions.hostProcess must be false"
      expression: variables.contexts.all(s, !s.?windowsOptions.hostProcess.orValue(false))
    - message: "Capabilities: only the container runtime's default capabilities may be added"
      expression: >-
        variables.contexts.all(s, s.?capabilities.add.orValue([]).all(added, added in [
          'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE',
          'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT'
        ]))
    - message: "/proc Mount Type: procMount must be Default, unless the Pod has its own user namespace"
      expression: >-
        !variables.pod.spec.?hostUsers.orValue(true) ||
        variables.contexts.all(s, s.?procMount.orValue('Default') == 'Default')
    - message: "Seccomp: the profile must not be Unconfined"
      expression: >-
        variables.contexts.all(s, s.?seccompProfile.type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost'])
    - message: "AppArmor: the profile must not be Unconfined"
      expression: >-
        variables.contexts.all(s, s.?appArmorProfile.type.orValue('RuntimeDefault') in ['RuntimeDefault', 'Localhost']) &&
        variables.pod.?metadata.annotations.orValue({}).all(key, profile,
          !key.startsWith('container.apparmor.security.beta.kubernetes.io/') ||
          profile in ['', 'runtime/default'] || profile.startsWith('localhost/')
        )
    - message: "SELinux: the type must be one for containers, and the user and the role must not be set"
      expression: >-
        variables.contexts.all(s,
          s.?seLinuxOptions.user.orValue('') == '' && s.?seLinuxOptions.role.orValue('') == '' &&
          s.?seLinuxOptions.type.orValue('') in [
            '', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'
          ]
        )
    - message: "Sysctls: only those that affect nothing but the Pod may be set"
      expression: >-
        variables.pod.spec.?securityContext.sysctls.orValue([]).all(sysctl, sysctl.name in [
          'kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range', 'net.ipv4.ip_local_reserved_ports',
          'net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ping_group_range', 'net.ipv4.tcp_fin_timeout',
          'net.ipv4.tcp_keepalive_intvl', 'net.ipv4.tcp_keepalive_probes', 'net.ipv4.tcp_keepalive_time',
          'net.ipv4.tcp_rmem', 'net.ipv4.tcp_syncookies', 'net.ipv4.tcp_wmem'
        ])
