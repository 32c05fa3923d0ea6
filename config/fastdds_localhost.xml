<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds.xml without UDP, for the localhost modes of ROS, which add their own. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>images_shm</transport_id>
        <type>SHM</type>
        <segment_size>29360128</segment_size>
        <port_queue_capacity>4096</port_queue_capacity>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="bev_perception" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>images_shm</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
